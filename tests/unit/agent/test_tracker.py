import dataclasses
import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas import model
from neutron_vpnaas.agent.status import tracker
from tests.unit.agent import fakes

GRACE = 30
KEY, SILENCE = model.Reason("KEY", "."), model.Reason("SILENCE", ".")
STEPS = strategies.lists(
    strategies.sampled_from(
        [
            *(
                "up",
                "down",
                "refused",
                "wait",
                "fetch asked",
                "fetch answered",
            ),
            *("report", "report lost", "answer lost", "server says DOWN"),
        ]
    )
)


class StatusTrackerTest(unittest.TestCase):
    def setUp(self):
        self.clock = fakes.Clock()
        self.tracker = tracker.StatusTracker(GRACE, self.clock)
        self.server = fakes.Server()
        self.server.statuses = dict.fromkeys("sc", "PENDING_CREATE")
        self.fetch()

    def fetch(self):
        self.tracker.begin_fetch()
        self.tracker.end_fetch(self.server.statuses)

    def observe(self, up, arriving=False, **why):
        connection = tracker.Reading(
            "c", "s", "ACTIVE" if up else "DOWN", up, arriving, **why
        )
        service = tracker.Reading("s", "s", "ACTIVE", certain=True)
        return self.tracker.observe("router", [connection, service])

    def report(self):
        reports = self.tracker.begin_report()
        self.server.report(reports)
        self.tracker.end_report(reports)
        return self.server.statuses["c"]

    def test_new_connection_is_pending_until_the_grace_period_ends(self):
        self.assertEqual(GRACE, self.observe(up=False))
        self.clock.now += GRACE - 1
        self.assertEqual(1, self.observe(up=False))
        self.assertEqual("PENDING_CREATE", self.report())
        self.clock.now += 1
        self.assertIsNone(self.observe(up=False))
        self.assertEqual("DOWN", self.report())

    def test_down_needs_a_second_look(self):
        self.observe(up=True)
        self.assertEqual("ACTIVE", self.report())
        wait = self.observe(up=False)
        self.clock.now += wait
        self.assertEqual("ACTIVE", self.report())
        self.observe(up=False)
        self.assertEqual("DOWN", self.report())

    def test_tunnel_that_is_moving_here_gets_longer(self):
        self.server.statuses["c"] = "ACTIVE"
        self.fetch()
        self.observe(up=False, arriving=True)
        self.clock.now += tracker.ARRIVAL - 1
        self.assertEqual(1, self.observe(up=False))
        self.assertEqual("ACTIVE", self.report())
        self.observe(up=True)
        self.assertEqual(tracker.SECOND_LOOK, self.observe(up=False))

    def test_what_the_server_knows_is_not_sent(self):
        self.observe(up=True)
        self.report()
        self.observe(up=True)
        self.fetch()
        self.assertEqual([], self.tracker.begin_report())

    def test_service_in_doubt_stays_pending_beside_a_settled_connection(self):
        self.tracker.observe(
            "router",
            [
                tracker.Reading("c", "s", "ERROR", certain=True),
                tracker.Reading("s", "s", "DOWN", certain=False),
            ],
        )
        self.report()
        self.assertEqual(
            {"s": "PENDING_CREATE", "c": "ERROR"}, self.server.statuses
        )

    def test_reason_is_told_while_pending_and_only_once(self):
        self.observe(up=False, reason=SILENCE, tentative=True)
        self.report()
        self.assertEqual({}, self.server.reasons)
        self.observe(up=False, reason=KEY)
        self.assertEqual("PENDING_CREATE", self.report())
        self.assertEqual({"c": KEY}, self.server.reasons)
        self.observe(up=False, reason=KEY)
        # An old server's reply has no reasons.
        self.fetch()
        self.assertEqual([], self.tracker.begin_report())

    def test_tentative_reason_is_told_only_if_it_lasts(self):
        wait = self.observe(up=True, reason=KEY, tentative=True)
        self.assertEqual("PENDING_CREATE", self.report())
        self.clock.now += wait
        reworded = dataclasses.replace(KEY, detail="Fewer pairs are missing.")
        self.observe(up=True, reason=reworded, tentative=True)
        self.assertEqual("ACTIVE", self.report())
        self.assertEqual(reworded, self.server.reasons["c"])

    def test_router_that_left_is_not_reported(self):
        self.observe(up=True)
        self.tracker.observe("router", [])
        self.assertEqual([], self.tracker.begin_report())

    @fakes.seeded
    @hypothesis.given(STEPS, strategies.booleans())
    def test_server_ends_up_with_the_truth(self, steps, finally_up):
        self.setUp()
        reply = None
        for step in steps:
            if step in ("up", "down"):
                self.observe(step == "up")
            elif step == "refused":
                self.observe(up=False, reason=KEY)
            elif step == "wait":
                self.clock.now += GRACE
            elif step == "fetch asked":
                self.tracker.begin_fetch()
                reply = dict(self.server.statuses)
            elif step == "fetch answered" and reply:
                self.tracker.end_fetch(reply)
                reply = None
            elif step == "report":
                self.report()
            elif step == "report lost":
                self.tracker.begin_report()
            elif step == "answer lost":
                self.server.report(self.tracker.begin_report())
            elif step == "server says DOWN" and not reply:
                self.server.statuses["c"] = "DOWN"
                self.fetch()
        if reply:
            self.tracker.end_fetch(reply)
        reason = None if finally_up else SILENCE
        self.clock.now += self.observe(finally_up, reason=reason) or 0
        self.observe(finally_up, reason=reason)
        self.assertEqual("ACTIVE" if finally_up else "DOWN", self.report())
        self.assertEqual(reason, self.server.reasons.get("c"))
        self.assertEqual([], self.tracker.begin_report())
