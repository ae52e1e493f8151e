"""A lab must leave nothing on its machine, however its owner ends."""

from pathlib import Path
import signal
import subprocess
import sys

from tests.functional import cloud
from tools.lab import lab
from tools.lab import venvs
from tools.lab import waiting

OWNER = """
import sys
from tools.lab import lab, services

with lab.Lab() as owner:
    node = owner.add_node("node")
    services.Service(node, "sleeper", ["sleep", "300"]).start()
    if sys.argv[1:]:
        owner.keep(int(sys.argv[1]))
    print(owner.folder, node.pid, flush=True)
    sys.stdin.read()
"""


def host_view():
    """This process's mounts and network interfaces."""
    devices = Path("/proc/net/dev").read_text().splitlines()
    names = [line.partition(":")[0] for line in devices]
    return Path("/proc/self/mountinfo").read_text(), names


class LifetimeTest(cloud.LabTestCase):
    def setUp(self):
        super().setUp()
        cloud.close_shared_lab()
        self.before = host_view()

    def start_owner(self, *arguments):
        owner = subprocess.Popen(
            [sys.executable, "-c", OWNER, *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            cwd=venvs.CHECKOUT,
            text=True,
            # A shell may have told this process to ignore it.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.addCleanup(owner.__exit__, None, None, None)
        folder, pid = owner.stdout.readline().split()
        # When a node's first process has gone, so have all the others.
        self.traces = [Path(folder), Path("/proc", pid)]
        self.assert_running()
        return owner

    def assert_running(self):
        self.assertEqual([True, True], [path.exists() for path in self.traces])
        self.assertEqual(self.before, host_view())

    def assert_ends(self):
        waiting.wait_until(
            lambda: not any(path.exists() for path in self.traces),
            "the lab to end",
        )
        self.assertEqual(self.before, host_view())

    def test_it_ends_with_its_block(self):
        self.start_owner().stdin.close()
        self.assert_ends()

    def test_it_ends_when_its_owner_is_signalled(self):
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGKILL):
            self.start_owner().send_signal(number)
            self.assert_ends()

    def test_a_kept_lab_runs_until_it_is_stopped(self):
        self.start_owner("60").communicate()
        self.assert_running()
        self.assertEqual(self.traces[0], lab.kept_folder())
        self.assertTrue(lab.stop_kept())
        self.assert_ends()

    def test_a_kept_lab_ends_at_its_time_limit(self):
        self.start_owner("1").communicate()
        self.assert_ends()
