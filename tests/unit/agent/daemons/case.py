"""A host on which the real manager and backends drive a fake daemon."""

import os
import pathlib
import queue
import tempfile
import time
import unittest
from unittest import mock

from oslo_config import cfg

from neutron_vpnaas import privileged
from neutron_vpnaas import wire
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import choice
from neutron_vpnaas.agent.daemons.files import logwatch
from neutron_vpnaas.agent.daemons.strongswan.stroke import wrapper
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.conf import agent as options
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import pluto
from neutron_vpnaas.privileged import programs
from neutron_vpnaas.privileged import xfrm
from tests.functional.kernel import tunnels
from tests.unit.agent.daemons import fake_daemons

ROUTER = "11111111-0000-4000-8000-000000000000"
NAMESPACE = f"qvpn-{ROUTER}"
_FAKES = {
    "vici": fake_daemons.Charon,
    "stroke": fake_daemons.Starter,
    "libreswan": fake_daemons.Pluto,
}


def connection(id_, slot=0, **fields):
    """Connections with the same slot have the same peer."""
    row = tunnels.connection(slot, **fields) | {"id": id_}
    routers = wire.read_desired([tunnels.service(ROUTER, row)])
    return routers[ROUTER].services[0].connections[0]


class HostTestCase(unittest.TestCase):
    # "vici", "stroke" or "libreswan".
    kind = None
    # A watcher that runs keeps one of the user's few inotify instances.
    follows_logs = False

    def setUp(self):
        scratch = self.enterContext(tempfile.TemporaryDirectory())
        self.scratch = pathlib.Path(scratch)
        self.folder = self.scratch / "ipsec" / ROUTER
        (self.scratch / NAMESPACE).touch()
        self.daemon = _FAKES[self.kind](self.folder)
        self.addCleanup(self.daemon.stop)
        self.woken = queue.SimpleQueue()
        self.mends = self.flushes = self.skipped = 0
        self.esp_error = None
        self._install()
        self.start_agent()

    def patch(self, owner, **values):
        self.enterContext(mock.patch.multiple(owner, **values))

    def start_agent(self, **overrides):
        """Overrides are options, given by group."""
        self.conf = conf = cfg.ConfigOpts()
        options.register_l3_options(conf)
        conf.register_opt(cfg.StrOpt("state_path", default=str(self.scratch)))
        conf.register_opt(cfg.StrOpt("root_helper", default=""), "AGENT")
        conf([], default_config_files=[], default_config_dirs=[])
        conf.set_override("default_config_area", os.devnull, "strongswan")
        for group, values in overrides.items():
            for name, value in values.items():
                conf.set_override(name, value, group)
        if self.kind == "libreswan":
            self.manager = choice.make_libreswan(conf)
        else:
            conf.set_override("interface", self.kind, "strongswan")
            self.manager = choice.make_strongswan(conf)
        self.manager.start(self.woken.put)

    def apply(self, *connections, reachable=True, were_active=()):
        def mend():
            self.mends += 1

        placement = protocols.Placement(
            NAMESPACE,
            reachable,
            mend=mend,
            active_responders=frozenset(were_active),
        )
        return self.manager.apply(ROUTER, placement, connections)

    def settle(self, *connections):
        """Make the passes that initiate, rekey, and see the result."""
        self.apply(*connections)
        self.apply(*connections)
        return self.apply(*connections)

    def skip(self, seconds):
        self.skipped += seconds

    def _install(self):
        def start(watcher, really=logwatch.LogWatcher.start):
            if self.follows_logs:
                really(watcher)
            else:
                self.addCleanup(watcher._inotify.close)

        self.patch(logwatch.LogWatcher, start=start)
        now = time.monotonic()
        self.patch(time, monotonic=lambda: now + self.skipped)
        self.patch(privileged.context, client_mode=False)
        self.patch(
            namespaces,
            FOLDER=self.scratch,
            run=self._run,
            inside=lambda namespace, work: work(),
        )
        self.patch(
            programs,
            charon=lambda: "charon",
            has_charon_plugin=bool,
            libreswan=str,
            command=str,
        )
        self.patch(
            ipsec,
            launch=lambda *arguments: self.daemon.launch(),
            stop_daemon=lambda folder: self.daemon.stop(),
            has_daemon=lambda folder: self.daemon.is_running,
        )
        self.patch(
            xfrm,
            flush_daemon_state=self._flush,
            packet_counts=lambda: [(0xA, 2), (0xB, 1)],
        )
        self.patch(wrapper, run=lambda *words: self.daemon.run(*words))
        self.patch(pluto, _INITIATE_PATIENCE=30)
        self.patch(charon, TIMEOUT=30)

    def _flush(self):
        self.flushes += 1

    def _run(self, program, *arguments, **more):
        if program == "unshare" and self.esp_error:
            raise self.esp_error
        if program in ("whack", "addconn"):
            return self.daemon.run(program, arguments[2:])
        return "/etc" if "--confdir" in arguments else "strongSwan U5.9.8"
