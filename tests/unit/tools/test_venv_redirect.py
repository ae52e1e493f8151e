from pathlib import Path
import tempfile
import unittest

from tools.commands import test as runner


class VenvRedirectTest(unittest.TestCase):
    def setUp(self):
        folder = self.enterContext(tempfile.TemporaryDirectory())
        self.venv = Path(folder, ".venv")

    def test_a_redirect_file_gives_way(self):
        self.venv.write_text(".tox/py3\n")
        runner.remove_redirect(self.venv)
        self.assertFalse(self.venv.exists())

    def test_a_real_venv_stays(self):
        self.venv.mkdir()
        runner.remove_redirect(self.venv)
        self.assertTrue(self.venv.is_dir())
