"""The statuses of route-based connections, and of their BGP sessions."""

import dataclasses
import ipaddress
import unittest

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.routed import _bird_replies
from neutron_vpnaas.agent.routed import _layout
from neutron_vpnaas.agent.routed import _sessions
from neutron_vpnaas.agent.status import readings
from neutron_vpnaas.model.reasons import Cause
from tests.unit.agent import fakes

BGP = model.Bgp(65000, 64512, 30, 10, bfd=False, multipath=False)


def session(state="Established", routes=0, error=None, is_at_limit=False):
    return _bird_replies.Session(state, error, routes, is_at_limit)


class JudgeTest(unittest.TestCase):
    def causes(self, *looks):
        """Each look is a time and a session."""
        judge = _sessions.Judge(BGP, 0)
        self.verdicts = [judge.verdict(s, BGP, now) for now, s in looks]
        return [each.cause for each in self.verdicts]

    def test_a_session_gets_time_before_it_is_blamed(self):
        self.assertEqual(
            [
                Cause.BGP_STARTING,
                Cause.BGP_SILENCE,
                Cause.BGP_STARTING,
                Cause.BGP_NO_ROUTES,
                None,
            ],
            self.causes(
                (1, session("Connect")),
                (7, session("Active")),
                (8, session()),
                (13, session()),
                (14, session(routes=1)),
            ),
        )
        self.assertEqual(
            [5, None, 4], [v.look_again for v in self.verdicts[:3]]
        )

    def test_a_wrong_asn_outlasts_the_errors_between_attempts(self):
        refused = session("Active", error="Socket: Connection refused")
        self.assertEqual(
            [Cause.BGP_ASN, Cause.BGP_ASN, Cause.BGP_SILENCE],
            self.causes(
                (1, session("Idle", error="Received: Bad peer AS")),
                (9, refused),
                (30, refused),
            ),
        )

    def test_the_routes_of_a_restarting_peer_still_count(self):
        self.assertEqual([None], self.causes((60, session("Active", 3))))
        self.assertTrue(self.verdicts[0].has_routes)

    def test_the_limit_is_tried_again_without_a_gap_in_the_reason(self):
        full = session(routes=10, is_at_limit=True)
        self.assertEqual(
            [Cause.BGP_PREFIX_LIMIT] * 6 + [None],
            self.causes(
                (5, full),
                (31, full),
                (31.1, session(routes=10)),
                (31.2, full),
                (37, session(routes=4, is_at_limit=True)),
                (37.1, session(routes=6)),
                (42, session(routes=6)),
            ),
        )
        self.assertEqual(
            [1, 4], [n for n, each in enumerate(self.verdicts) if each.reload]
        )


class ReadingTest(unittest.TestCase):
    def read(self, **outcome):
        service = model.Service("s", (), (fakes.routed(),))
        found = readings.of_service(
            service, protocols.Outcome(**outcome), False
        )
        reading = next(found)
        self.reason = reading.reason
        tunnels = reading.reason.tunnels if reading.reason else ()
        return [
            (each.status, each.reason and each.reason.code)
            for each in (reading, *tunnels)
        ]

    def test_one_tunnel_with_routes_is_enough(self):
        self.assertEqual(
            [
                ("ACTIVE", "TUNNEL_DOWN"),
                ("DOWN", "BGP_NO_ROUTES"),
                ("ACTIVE", None),
            ],
            self.read(
                up=frozenset({"c1-1", "c1-2"}),
                routeless=frozenset({"c1-1"}),
                causes={"c1-1": Cause.BGP_NO_ROUTES},
            ),
        )

    def test_a_known_fault_comes_before_a_negotiation(self):
        found = self.read(causes={"c1-2": Cause.BGP_ASN})
        self.assertEqual(("DOWN", "BGP_ASN_MISMATCH"), found[0])
        self.assertRegex(self.reason.detail, "Tunnel 1: .* Tunnel 2: ")

    def test_a_refusal_of_the_connection_is_that_of_its_tunnels(self):
        self.assertEqual(
            [("ERROR", "UNSUPPORTED_CONFIGURATION")],
            self.read(refused={"c1": "no"}),
        )

    def test_narrowed_selectors_count_only_within_the_subnets(self):
        def narrowed_by(cidr):
            pair = tuple(map(ipaddress.ip_network, ("0.0.0.0/0", cidr)))
            both = frozenset({"c1-1", "c1-2"})
            return self.read(up=both, narrowed=dict.fromkeys(both, (pair,)))

        self.assertEqual([("ACTIVE", None)], narrowed_by("128.0.0.0/1"))
        self.assertEqual(
            [("ACTIVE", "PARTIALLY_UP")], narrowed_by("10.2.0.0/25")
        )
        self.assertIn("10.2.0.0/25 to 10.1.0.0/24", self.reason.detail)


class RefusalTest(unittest.TestCase):
    def test_without_xfrm_interfaces_a_tunnel_must_be_alone(self):
        def refused(*connections):
            router = fakes.router("r", *connections)
            return dict(_layout.refusals(router, {"route_mode=routed"})).keys()

        alone, other = fakes.routed(tunnels=1), fakes.connection("c2")
        disabled = dataclasses.replace(other, enabled=False)
        self.assertEqual(set(), refused(alone, disabled))
        self.assertEqual({"c1"}, refused(alone, other))
        self.assertEqual({"c1"}, refused(fakes.routed()))
        self.assertEqual({"c1"}, refused(fakes.routed(tunnels=1, bgp=BGP)))
