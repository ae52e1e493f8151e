import socket
import threading
import unittest

from neutron_vpnaas.server.addresses import peer_names
from neutron_vpnaas.server.addresses import public_addresses
from neutron_vpnaas.server.addresses import resolver
from neutron_vpnaas.server.desired import replies


class ResolverTest(unittest.TestCase):
    def test_failing_or_silent_name_does_not_affect_the_others(self):
        released = threading.Event()
        self.addCleanup(released.set)

        def lookup(name):
            if name == "silent":
                released.wait()
            if name == "unknown":
                raise socket.gaierror
            return ["192.0.2.1"]

        answers = resolver.resolve(["silent", "unknown", "good"], 1, lookup)
        self.assertEqual({"good": ["192.0.2.1"]}, answers)

    def test_pick_prefers_a_usable_version_then_the_current_address(self):
        answers = ["2001:db8::1", "192.0.2.9", "192.0.2.1"]
        for versions, current, expected in (
            ([4, 6], "", "192.0.2.1"),
            ([4, 6], "192.0.2.9", "192.0.2.9"),
            ([4, 6], "2001:db8::1", "2001:db8::1"),
            ([6], "192.0.2.9", "2001:db8::1"),
        ):
            self.assertEqual(
                expected, resolver.pick(answers, versions, current)
            )
        self.assertIsNone(resolver.pick([], [4]))


class PublicAddressTest(unittest.TestCase):
    def test_current_address_stays_while_the_port_has_it(self):
        current = {"external_v4_ip": "192.0.2.9", "external_v6_ip": "fd00::9"}
        self.assertEqual(
            {"external_v4_ip": "192.0.2.9", "external_v6_ip": None},
            public_addresses.choose(["192.0.2.1", "192.0.2.9"], current),
        )


class IdentityTest(unittest.TestCase):
    def test_each_identity_has_its_own_type(self):
        for typed, sent in (
            ("2001:db8::1", "2001:db8::1"),
            ("@192.0.2.1", "@192.0.2.1"),
            ("@@gw", "@gw"),
            ("@me@gw", "me@gw"),
        ):
            self.assertEqual(
                ("", sent), replies.identities(None, typed, strict=True)
            )

    def test_older_connection_keeps_the_types_that_it_runs_with(self):
        for stored, sent in (
            (("", "192.0.2.1"), ("", "192.0.2.1")),
            (("192.0.2.2", "192.0.2.1"), ("192.0.2.2", "192.0.2.1")),
            (("me", "192.0.2.1"), ("@me", "@192.0.2.1")),
            (("192.0.2.2", "@gw"), ("@192.0.2.2", "@@gw")),
            (("", "gw\n"), ("", "@gw")),
        ):
            self.assertEqual(sent, replies.identities(*stored, strict=False))


class BackoffTest(unittest.TestCase):
    def test_failing_name_is_tried_less_often_until_it_resolves(self):
        backoff, tried = peer_names.Backoff(), []
        for run in range(26):
            due = backoff.due({"good", "bad"})
            self.assertIn("good", due)
            for name in due:
                backoff.note(name, has_resolved=name == "good" or run > 20)
            tried += [run] if "bad" in due else []
        self.assertEqual([0, 1, 3, 7, 15, 23, 24, 25], tried)
