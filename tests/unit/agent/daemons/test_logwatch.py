import pathlib
import queue
import tempfile
import unittest

from neutron_vpnaas.agent.daemons.files import logwatch


class LogWatcherTest(unittest.TestCase):
    def test_lines_are_read_after_a_truncation(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        log = pathlib.Path(folder, "log")
        log.write_text("an old line\n" * 100)
        lines = queue.SimpleQueue()
        watcher = logwatch.LogWatcher(wake=str)
        watcher.start()
        watcher.watch("router", log, lines.put)
        log.write_text("a new line\n")
        while not (line := lines.get(timeout=30)):
            pass
        self.assertEqual("a new line", line)
