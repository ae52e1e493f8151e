"""A host names itself and its generation, and withdraws what it has left."""

import dataclasses
import unittest

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.status import tracker
from tests.unit.agent import fakes

POLL = 60


class ClaimTest(unittest.TestCase):
    def setUp(self):
        self.clock = fakes.Clock()
        self.namespace, self.daemon = fakes.Namespace(), fakes.Daemon()
        self.daemon.answering_peers = {"c1"}
        self.tracker = tracker.StatusTracker(30, self.clock)
        self.reconciler = reconciler.Reconciler(
            lambda _: self.router,
            self.namespace,
            self.daemon,
            self.tracker,
            POLL,
        )

    def fetch(self, claim, generation=1, status="ACTIVE"):
        self.router = dataclasses.replace(
            fakes.router("r", fakes.connection()),
            generations={"c1": generation},
        )
        self.tracker.begin_fetch()
        self.tracker.end_fetch(
            {"service-of-r": "ACTIVE", "c1": status},
            claims={"r": {"c1": claim}},
        )

    def reported(self, after=0):
        """Make a pass, and give each status and generation that is sent."""
        self.clock.now += after
        self.next_pass = self.reconciler.reconcile("r")
        reports = self.tracker.begin_report()
        self.tracker.end_report(reports)
        return [
            (dict(report.connections).get(id_), report.generations.get(id_))
            for report in reports
            for id_ in report.reasons
        ]

    def test_same_status_is_reported_once_for_a_new_host_or_generation(self):
        for claim, generation in ((None, 1), (0, 1), (1, 2)):
            self.fetch(claim, generation)
            self.assertEqual([("ACTIVE", generation)], self.reported())
            self.assertEqual([], self.reported())
        self.fetch(2, 2)
        self.assertEqual([], self.reported())

    def test_generation_waits_until_the_status_is_known(self):
        self.daemon.answering_peers.clear()
        self.fetch(1, 2)
        self.assertEqual([], self.reported())
        self.assertEqual([("DOWN", 2)], self.reported(after=1))

    def test_failed_pass_applies_no_generation(self):
        self.fetch(1)
        self.reported()
        self.namespace.broken = True
        self.fetch(1, 2)
        self.assertEqual([], self.reported())

    def test_pending_connection_is_claimed_if_it_takes_long(self):
        self.daemon.answering_peers.clear()
        self.fetch(None, status="PENDING_CREATE")
        self.assertEqual([], self.reported())
        self.assertEqual([(None, None)], self.reported(after=2))
        self.assertEqual([], self.reported(after=2))

    def test_standby_releases_its_statuses_after_a_short_wait(self):
        self.fetch(1)
        self.namespace.current_role = protocols.Role.STANDBY
        self.reported()
        self.assertEqual(([], 3), (self.tracker.to_release(), self.next_pass))
        self.reported(after=3)
        self.assertEqual(["r"], self.tracker.to_release())
        self.tracker.end_release(["r"])
        self.reported(after=POLL)
        self.assertEqual(
            ([], POLL), (self.tracker.to_release(), self.next_pass)
        )

    def test_standby_leaves_another_hosts_statuses_alone(self):
        self.fetch(None)
        self.namespace.current_role = protocols.Role.STANDBY
        for _ in range(2):
            self.reported(after=POLL)
        self.assertEqual([], self.tracker.to_release())

    def test_return_to_primary_cancels_the_release(self):
        self.fetch(1)
        for role in ("STANDBY", "STANDBY", "ACTIVE"):
            self.namespace.current_role = protocols.Role[role]
            self.reported(after=3)
        self.assertEqual([], self.tracker.to_release())

    def test_unbuilt_router_is_released_once_no_tunnel_is_up(self):
        self.fetch(1)
        self.daemon.running["r"] = {"c1"}
        self.namespace.current_role = protocols.Role.UNKNOWN
        for _ in range(3):
            self.reported(after=POLL)
        self.assertEqual([], self.tracker.to_release())
        self.daemon.answering_peers.clear()
        self.reported(after=POLL)
        self.assertEqual(["r"], self.tracker.to_release())

    def test_router_whose_role_cannot_be_read_is_released(self):
        self.fetch(1)
        self.namespace.current_role = None
        with self.assertLogs(level="ERROR"):
            for _ in range(2):
                self.reported(after=POLL)
        self.assertEqual(["r"], self.tracker.to_release())
