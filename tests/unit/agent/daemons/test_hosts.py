"""Hosts that lack a plugin, a library or a right."""

from concurrent import futures
import errno
import pathlib
import resource
import subprocess
import sys
import unittest
from unittest import mock

from neutron_vpnaas.agent import _startup
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _trial
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons.libreswan import pluto_log
from neutron_vpnaas.agent.daemons.strongswan import charon_settings
from neutron_vpnaas.agent.daemons.strongswan.stroke import starter
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import programs
from neutron_vpnaas.privileged import transit
from tests.unit.agent import fakes
from tests.unit.agent.daemons import case

_BASE_PLUGINS = {"nonce", "aes", "sha1", "sha2", "gmp", "vici"}
_RUN = namespaces.run
# Like the real one, this skips a bad conn and still exits with 0.
_STARTER = """#!/bin/sh
[ "$1" = --directory ] && exec dirname "$0"
echo "# bad value: keyexchange=bogus" >&2
"""
_WITHOUT = """
import sys
sys.modules["vici"] = sys.modules["inotify_simple"] = None
from neutron_vpnaas.services.vpn.device_drivers import ovn_ipsec
"""


class PluginTest(case.HostTestCase):
    kind = "vici"

    def install(self, plugins):
        self.patch(programs, has_charon_plugin=plugins.__contains__)
        self.start_agent()

    def settings(self):
        return (self.folder / "var/run/charon.conf").read_text()

    def test_own_algorithms_stand_in_for_openssl(self):
        self.install(_BASE_PLUGINS)
        self.assertEqual({"c1"}, self.settle(case.connection("c1")).up)
        self.assertIn("nonce aes sha1 sha2 gmp openssl", self.settings())

    def test_connection_that_needs_openssl_names_its_package(self):
        self.install(_BASE_PLUGINS)
        outcome = self.settle(
            case.connection("curve", 0, ipsec={"pfs": "group19"}),
            case.connection(
                "lenient", 1, ike={"pfs": "group19"}, strict=False
            ),
            # The kernel does this one.
            case.connection(
                "gcm", 2, ipsec={"encryption_algorithm": "aes-256-gcm-16"}
            ),
        )
        self.assertEqual({"lenient", "gcm"}, outcome.up)
        self.assertRegex(outcome.refused["curve"], "ecp256.*standard-plugins")

    def test_host_without_any_algorithms_is_unusable(self):
        with self.assertLogs(level="ERROR") as logs:
            self.install(_BASE_PLUGINS - {"gmp"})
        self.assertIn("libstrongswan-standard-plugins", logs.output[0])
        self.assertFalse(self.manager.is_usable())

    def test_red_hats_settings_reach_new_daemons_and_restart_none(self):
        absent = {"strongswan": {"default_config_area": "/nowhere"}}
        self.start_agent(**absent)
        self.settle(case.connection("c1"))
        self.patch(charon_settings, _RED_HAT_AREA=str(self.scratch))
        self.start_agent(**absent)
        self.apply(case.connection("c1"))
        self.assertEqual(1, self.daemon.launches)
        self.manager.stop(case.ROUTER)
        self.apply(case.connection("c1"))
        self.assertIn(f"include {self.scratch}/*.conf", self.settings())


class TrialTest(case.HostTestCase):
    """The fake daemon plays both ends. Functional tests run real ones."""

    kind = "libreswan"

    def setUp(self):
        super().setUp()
        self.trials, self.made = 0, set()
        self.patch(
            transit,
            join=self.join,
            configure=lambda name, layout: None,
            remove=self.made.discard,
        )
        self.patch(_trial, _TIMEOUT=-1, _clear=self.clear)
        self.daemon.launch = lambda: setattr(self.daemon, "is_running", True)
        self.manager._check._passed = False
        self.manager.add_trial()

    def join(self, *names_and_links):
        self.trials += 1
        for name in names_and_links[:2]:
            self.made.add(name)
            (self.scratch / name).touch()

    def clear(self, *arguments, really=_trial._clear):
        really(*arguments)
        self.daemon.stop()

    def test_failed_trial_keeps_daemons_off_until_one_passes(self):
        self.daemon.peer_listens = False
        with self.assertLogs(level="ERROR") as logs:
            self.assertFalse(self.manager.is_usable())
        self.assertIn("do not agree on a tunnel", logs.output[0])
        with self.assertRaisesRegex(protocols.Failure, "do not agree"):
            self.apply(case.connection("c1"))
        self.assertEqual((1, set()), (self.trials, self.made))
        self.daemon.peer_listens = True
        self.patch(_trial, _TIMEOUT=5)
        self.skip(host._TRIAL_PAUSE)
        self.assertTrue(self.manager.is_usable())
        self.assertEqual([], list(self.scratch.glob("ipsec/00000000-*")))
        self.assertEqual((2, set()), (self.trials, self.made))

    def test_other_routers_do_not_wait_for_a_repeated_trial(self):
        def trial():
            with self.assertRaisesRegex(protocols.Failure, "no ESP"):
                workers.submit(check.require).result(timeout=5)

        def refuse():
            raise protocols.Failure("no ESP")

        workers = self.enterContext(futures.ThreadPoolExecutor())
        check = self.manager._check
        check.trial = refuse
        self.assertRaises(protocols.Failure, check.require)
        self.skip(host._TRIAL_PAUSE)
        check.trial = trial
        check.require()


class StarterComplaintTest(case.HostTestCase):
    kind = "stroke"

    def test_warning_of_a_check_that_passes_is_quoted(self):
        self.patch(namespaces, run=_RUN)
        program = self.scratch / "starter"
        program.write_text(_STARTER)
        program.chmod(0o755)
        said = starter._conftest(str(program), self.scratch / "ipsec.conf")
        self.assertEqual("# bad value: keyexchange=bogus", said)


class HostTest(unittest.TestCase):
    def test_drivers_import_without_the_libraries_of_others(self):
        subprocess.run([sys.executable, "-c", _WITHOUT], check=True)

    def test_limit_of_open_files_is_raised(self):
        limits = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.addCleanup(resource.setrlimit, resource.RLIMIT_NOFILE, limits)
        resource.setrlimit(resource.RLIMIT_NOFILE, (512, limits[1]))
        _startup.allow_more_open_files()
        soft, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        self.assertEqual(min(limits[1], 65536), soft)

    def test_read_only_sysctl_is_written_through_a_mount_of_its_own(self):
        def refuse(path, text):
            raise OSError(errno.EROFS, "Read-only file system")

        commands = []
        self.enterContext(
            mock.patch.object(pathlib.Path, "write_text", refuse)
        )
        self.enterContext(
            mock.patch.object(
                namespaces,
                "run",
                lambda *argv, lines: commands.append(argv[0]),
            )
        )
        now = int(pathlib.Path("/proc/sys/net/ipv4/ip_forward").read_text())
        for value, expected in ((now, []), (1 - now, ["unshare"])):
            namespaces.set_sysctl("ipv4/ip_forward", value)
            self.assertEqual(expected, commands)


class LibreswanWordingTest(unittest.TestCase):
    def cause(self, *lines):
        log = ike_events.EventLog(pluto_log.RULES, fakes.Clock())
        log.begin_pass([fakes.connection("c1")], str)
        for line in lines:
            log.read(pluto_log.from_file(f'"c1" #1: {line}'))
        return log.end_pass(()).get("c1")

    def test_resend_without_a_state_means_silence(self):
        start = "initiating IKEv2 connection"
        for line, cause in (
            (
                "IKE_SA_INIT_I: retransmission; will wait 4 seconds",
                Cause.SILENCE,
            ),
            ("retransmitting; will wait 4 seconds", Cause.SILENCE),
            ("retransmitting; will wait 0.5 seconds", None),
            (
                "retransmitting IKE_AUTH; will wait 4 seconds",
                Cause.LATE_SILENCE,
            ),
        ):
            self.assertEqual(cause, self.cause(start, line), line)

    def test_refused_selectors_are_known_by_the_notification(self):
        cause = self.cause(
            "sent IKE_SA_INIT reply",
            "responding to IKE_AUTH message (ID 1) from 192.0.2.2:500 with "
            "encrypted notification TS_UNACCEPTABLE",
        )
        self.assertEqual(Cause.SUBNETS, cause)
