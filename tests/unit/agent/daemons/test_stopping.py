import pathlib
import shutil
import signal
import subprocess
import tempfile
import unittest
from unittest import mock
import uuid

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import ipsec


class StoppingTest(unittest.TestCase):
    def setUp(self):
        scratch = self.enterContext(tempfile.TemporaryDirectory())
        self.scratch = pathlib.Path(scratch)
        self.enterContext(
            mock.patch.object(privileged.context, "client_mode", False)
        )

    def start(self, name, folder):
        """Start a process of this name that bears the folder's mark."""
        program = self.scratch / name
        if not program.exists():
            program.symlink_to(shutil.which("sh"))
        process = self.enterContext(
            subprocess.Popen(
                [program, "-c", "echo; read line"],
                env={"LC_ALL": "C", "NEUTRON_VPNAAS_FOLDER": folder},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
            )
        )
        process.stdout.readline()
        return process

    def test_only_the_daemon_of_that_folder_is_ended(self):
        router_id = uuid.uuid4()
        folder = f"{self.scratch}/für VPNs/{router_id}"
        daemon = self.start("charon", folder)
        others = [
            self.start("charon", f"{self.scratch}/{uuid.uuid4()}"),
            self.start("charon", f"{self.scratch}/other-agent/{router_id}"),
            self.start("not-a-daemon", folder),
        ]
        self.assertTrue(ipsec.has_daemon(folder))

        ipsec.stop_daemon(folder)

        self.assertEqual(-signal.SIGTERM, daemon.poll())
        self.assertEqual([None] * 3, [each.poll() for each in others])
        self.assertFalse(ipsec.has_daemon(folder))

    def test_starter_alone_is_no_daemon_but_is_ended(self):
        folder = f"{self.scratch}/{uuid.uuid4()}"
        starter = self.start("starter", folder)
        self.assertFalse(ipsec.has_daemon(folder))
        ipsec.stop_daemon(folder)
        self.assertEqual(-signal.SIGTERM, starter.poll())
