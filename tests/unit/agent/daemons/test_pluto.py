import os
import pathlib
import select
import tempfile
import unittest
from unittest import mock
import uuid

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import pluto
from neutron_vpnaas.privileged import programs

# It ends only once the pipe is read, as if waiting for a silent peer.
_WHACK = '#!/bin/sh\necho "$@" > pipe\n'


class InitiateTest(unittest.TestCase):
    def test_whack_that_waits_for_the_peer_holds_no_one_up(self):
        scratch = self.enterContext(tempfile.TemporaryDirectory())
        whack = pathlib.Path(scratch, "whack")
        whack.write_text(_WHACK)
        whack.chmod(0o700)
        self.enterContext(
            mock.patch.object(programs, "_LIBRESWAN_FOLDERS", (scratch,))
        )
        self.enterContext(
            mock.patch.object(privileged.context, "client_mode", False)
        )
        folder = pathlib.Path(scratch, str(uuid.uuid4()))
        pipe = folder / "var/run/pluto/pipe"
        pipe.parent.mkdir(parents=True)
        os.mkfifo(pipe)

        pluto.initiate(str(folder), "office")

        reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
        self.addCleanup(os.close, reader)
        select.select([reader], [], [], 10)
        self.assertIn(b"--name office --initiate", os.read(reader, 200))
