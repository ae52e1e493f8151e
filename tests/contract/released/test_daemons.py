"""Today's agent finds nothing outdated in a daemon that the release started.

A failure here means that an upgrade would renegotiate tunnels.
"""

import json
import pathlib
import tempfile
import unittest
from unittest import mock

from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.files import conf_record
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.agent.daemons.libreswan import backend as libreswan
from neutron_vpnaas.agent.daemons.strongswan import charon_settings
from neutron_vpnaas.agent.daemons.strongswan.stroke import starter
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.privileged import namespaces
from tests.contract.released import pinned
from tests.contract.released import routers

SALT = bytes(range(32))
NAMESPACE = "qrouter-router"
BACKENDS = {"stroke": starter.Starter, "libreswan": libreswan.Libreswan}
OTHER_OPTIONS = {
    "strongswan": {"esp": "userspace"},
    "ipsec": {"enable_detailed_logging": True},
}


def vici_sections(connections):
    rendered = [strongswan_config.render(each, SALT) for each in connections]
    plan = strongswan_config.combine(rendered, ())
    keys = {each.key_name: each.key for each in plan.rendered}
    return json.loads(json.dumps(keys | plan.conns))


def digest(record, backend, connection):
    return record.digest(templating.essence(backend.describe(connection)))


def settings(daemon, conf):
    if daemon == "vici":
        return charon_settings.Settings(conf).for_vici()
    return templating.essence(BACKENDS[daemon](conf).settings())


class ViciTest(unittest.TestCase):
    maxDiff = None

    def test_names_and_sections_are_the_released_ones(self):
        released = pinned.load("vici")
        for server, case, connections in routers.connections():
            with self.subTest(case, server=server):
                today = vici_sections(connections)
                self.assertEqual(released[case], today)
                # A responder takes the first child that fits.
                for name, section in released[case].items():
                    self.assertEqual(
                        list(section.get("children", ())),
                        list(today[name].get("children", ())),
                    )


class StateFolderTest(unittest.TestCase):
    maxDiff = None

    def setUp(self):
        base = pathlib.Path(self.enterContext(tempfile.TemporaryDirectory()))
        self.folder = statedir.RouterFolder(base, "router")
        self.folder.create()
        (self.folder.path / "salt").write_bytes(SALT)
        (base / NAMESPACE).touch()
        self.inode = (base / NAMESPACE).stat().st_ino
        self.enterContext(mock.patch.object(namespaces, "FOLDER", base))
        self.enterContext(routers.running_as_neutron())

    def assert_digests_match(self, daemon):
        backend = BACKENDS[daemon](routers.agent_conf())
        files = pinned.load(f"loaded-{daemon}")
        for server, case, connections in routers.connections():
            # The release could not run the other cases on this daemon.
            if case not in files:
                continue
            with self.subTest(case, server=server):
                text = json.dumps(files[case])
                (self.folder.path / "loaded.json").write_text(text)
                record = conf_record.Record(self.folder)
                record.refresh()
                today = {c.id: digest(record, backend, c) for c in connections}
                self.assertEqual(record.digests, today)

    def assert_needs_no_restart(self, daemon, file, **options):
        text = (pinned.FOLDER / f"started-with-{file}.txt").read_text()
        text = text.replace("INODE", str(self.inode))
        (self.folder.path / "started-with").write_text(text)
        running = process.Process(self.folder, daemon, "log")
        today = settings(daemon, routers.agent_conf(**options))
        self.assertEqual(NAMESPACE, running.namespace())
        self.assertTrue(
            running.is_current(NAMESPACE, today.encode()),
            f"Today's settings would restart the daemon:\n{today}",
        )

    def test_stroke_digests_are_the_released_ones(self):
        self.assert_digests_match("stroke")

    def test_libreswan_digests_are_the_released_ones(self):
        self.assert_digests_match("libreswan")

    def test_no_daemon_needs_a_restart(self):
        for daemon in ("vici", "stroke", "libreswan"):
            with self.subTest(daemon):
                self.assert_needs_no_restart(daemon, daemon)

    def test_no_charon_with_other_options_needs_a_restart(self):
        for daemon in ("vici", "stroke"):
            with self.subTest(daemon):
                file = f"{daemon}-other-options"
                self.assert_needs_no_restart(daemon, file, **OTHER_OPTIONS)
