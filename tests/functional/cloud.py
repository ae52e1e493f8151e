"""Base classes for tests that need a lab.

A process has one lab at a time. It boots when the first class asks for it,
and serves the following classes for as long as they ask for the same kind.
"""

import atexit
import os

import testtools
from testtools import content

from tools.lab import cloud
from tools.lab import database
from tools.lab import lab
from tools.lab import neutron
from tools.lab import spec
from tools.lab import venvs


class _SharedLab:
    def __init__(self):
        self.lab = self._kind = self._contents = self._error = None

    def get(self, kind, boot):
        """Return what `boot(lab)` made, or raise what it raised."""
        if kind != self._kind:
            self.close()
            self._kind = kind
            try:
                self.lab = lab.Lab().open()
                self._contents = boot(self.lab)
            except Exception as error:
                # Remembered, or every test would wait for the same failure.
                self._error = error
        if self._error:
            raise self._error
        return self._contents

    def close(self):
        if self.lab:
            self.lab.close()
        self.lab = self._kind = self._contents = self._error = None


_shared = _SharedLab()
atexit.register(_shared.close)


def close_shared_lab():
    """End it, so that the next test gets a new one or can make its own."""
    _shared.close()


class LabTestCase(testtools.TestCase):
    """Attaches the end of each log to a failure."""

    def setUp(self):
        super().setUp()
        if os.geteuid() != 0:
            self.skipTest("the lab needs root")
        self.addOnException(self._attach_logs)

    def _attach_logs(self, exc_info):
        if _shared.lab and not isinstance(exc_info[1], self.skipException):
            _shared.lab.keep_logs()
            details = {"all logs": str(_shared.lab.folder)}
            details |= _shared.lab.log_tails("agent", "api", "rpc", "charon")
            for name, text in details.items():
                self.addDetail(name, content.text_content(text))


class CloudTestCase(LabTestCase):
    """Gives `self.cloud`, which is shared: put back what you change."""

    spec = spec.Spec()
    # A subclass of Cloud has a subclass of Spec, so that none is shared.
    kind = cloud.Cloud

    def setUp(self):
        super().setUp()
        self.cloud = _shared.get(
            self.spec, lambda owner: self.kind(owner, self.spec).boot()
        )
        self.api = self.cloud.api


class DatabaseTestCase(LabTestCase):
    """Gives `self.mariadb`, a server on a node with no Neutron running."""

    def setUp(self):
        super().setUp()
        self.mariadb = _shared.get("database", _boot_database)


def _boot_database(owner):
    cloud.install(venvs.OURS)
    node = owner.add_node("controller", venvs.OURS)
    neutron.collect_garbage_rarely(node)
    return database.MariaDB(node).start()
