import contextlib
import dataclasses
import unittest

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.status import tracker
from tests.unit.agent import fakes

POLL = 60
SERVICE = "service-of-r"


class ReconcilerTest(unittest.TestCase):
    def setUp(self):
        self.clock = fakes.Clock()
        self.server = fakes.Server()
        self.server.statuses = dict.fromkeys((SERVICE, "c1", "c2"), "DOWN")
        self.namespace, self.daemon = fakes.Namespace(), fakes.Daemon()
        self.daemon.answering_peers = {"c1"}
        self.tracker = tracker.StatusTracker(30, self.clock)
        self.tracker.end_fetch(self.server.statuses)
        self.reconciler = reconciler.Reconciler(
            self.server.routers.get,
            self.namespace,
            self.daemon,
            self.tracker,
            POLL,
            self.clock,
        )
        self.want(fakes.connection("c1"), fakes.connection("c2"))

    def want(self, *connections):
        self.server.routers["r"] = fakes.router("r", *connections)

    def settle(self):
        """Make two passes, so that doubts end. Return the statuses."""
        self.clock.now += self.reconciler.reconcile("r")
        self.clock.now += tracker.SECOND_LOOK
        self.next_pass = self.reconciler.reconcile("r")
        reports = self.tracker.begin_report()
        self.server.report(reports)
        self.tracker.end_report(reports)
        return [self.server.statuses[id] for id in (SERVICE, "c1", "c2")]

    def test_statuses_follow_the_daemon_and_the_poll_goes_on(self):
        self.assertEqual(["ACTIVE", "ACTIVE", "DOWN"], self.settle())
        self.assertEqual(POLL, self.next_pass)
        self.assertEqual("NEGOTIATING", self.server.reasons["c2"].code)

    def test_daemon_starts_early_but_gets_nothing_if_a_step_fails(self):
        started = []

        def starting(router_id, namespace):
            started.append(router_id)
            return contextlib.nullcontext()

        self.daemon.starting, self.namespace.broken = starting, True
        with self.assertLogs(level="ERROR"):
            self.reconciler.reconcile("r")
        self.assertEqual((["r"], {}), (started, self.daemon.running))
        self.namespace.broken = False
        self.namespace.current_role = protocols.Role.STANDBY
        self.reconciler.reconcile("r")
        self.assertEqual(["r"], started)

    def test_failure_spares_the_status_of_a_live_tunnel(self):
        self.settle()
        self.namespace.broken = True
        with self.assertLogs(level="ERROR"):
            self.assertEqual(["ACTIVE", "ACTIVE", "ERROR"], self.settle())

    def test_tunnel_that_only_a_failed_pass_has_seen_is_not_called_whole(self):
        self.settle()
        self.namespace.broken = True
        self.daemon.observe = lambda router_id: frozenset({"c1", "c2"})
        with self.assertLogs(level="ERROR"):
            self.settle()
        self.assertIsNone(self.server.reasons["c1"])
        self.assertEqual("PARTIALLY_UP", self.server.reasons["c2"].code)

    def test_host_that_steps_down_tells_the_age_of_its_sas_once(self):
        self.settle()
        self.namespace.current_role = protocols.Role.STANDBY
        self.settle()
        self.server.away = True
        with self.assertRaises(protocols.Failure):
            self.reconciler.rivals.tell(self.server)
        self.server.away = False
        for _ in range(2):
            self.reconciler.rivals.tell(self.server)
        ((router_id, ages),) = self.server.step_downs
        self.assertEqual(("r", {"c1"}), (router_id, ages.keys()))
        self.assertGreaterEqual(ages["c1"], self.daemon.sa_age)

    def test_only_an_sa_that_another_hosts_may_have_replaced_is_renewed(self):
        self.settle()
        for age, renewals in ((1000, []), (20, ["c1"])):
            self.reconciler.rivals.hear("r", {"c1": age, "c2": age})
            self.settle()
            self.assertEqual(renewals, self.daemon.renewals)

    def test_router_that_was_to_leave_runs_again_if_it_stays(self):
        self.settle()
        self.reconciler.set_leaving("r", True)
        wait = self.reconciler.reconcile("r")
        self.assertEqual(frozenset(), self.daemon.observe("r"))
        self.assertLess(wait, POLL)
        self.clock.now += 10
        self.assertEqual(["ACTIVE", "ACTIVE", "DOWN"], self.settle())

    def test_failures_back_off_to_a_cap(self):
        self.namespace.broken = True
        del self.server.routers["r"]
        with self.assertLogs(level="ERROR") as logs:
            delays = [self.reconciler.reconcile("r") for _ in range(8)]
        self.assertEqual([0.5, 1, 2, 4, 8, 16, 30, 30], delays)
        self.assertIn("Router r: the switch is away", logs.output[0])

    def test_daemon_is_restarted_as_soon_as_it_may_be(self):
        def refuse(router_id, placement, connections):
            raise _failures.TooSoon("charon keeps dying", 0.125)

        self.settle()
        self.daemon.apply = refuse
        with self.assertLogs(level="ERROR"):
            self.assertEqual(0.125, self.reconciler.reconcile("r"))

    def test_disabling_stops_the_daemon_even_if_a_step_is_broken(self):
        self.settle()
        self.namespace.broken = True
        self.want(fakes.connection("c1", enabled=False))
        with self.assertLogs(level="ERROR"):
            self.assertEqual(["DOWN", "DOWN"], self.settle()[:2])
        self.assertEqual({}, self.daemon.running)

    def test_one_connection_ends_even_if_a_step_is_broken(self):
        self.settle()
        self.namespace.broken = True
        self.want(
            fakes.connection("c1", enabled=False), fakes.connection("c2")
        )
        with self.assertLogs(level="ERROR"):
            self.assertEqual("DOWN", self.settle()[1])
        self.assertEqual({"r": {"c2"}}, self.daemon.running)

    def test_connection_of_an_earlier_agent_ends_without_a_whole_pass(self):
        self.daemon.running["r"] = {"c1", "deleted"}
        self.namespace.current_role = protocols.Role.UNKNOWN
        self.reconciler.reconcile("r")
        self.assertEqual({"r": {"c1"}}, self.daemon.running)
        self.daemon.running["r"].add("deleted")
        self.namespace.current_role, self.namespace.broken = (
            protocols.Role.ACTIVE,
            True,
        )
        with self.assertLogs(level="ERROR"):
            self.reconciler.reconcile("r")
        self.assertEqual({"r": {"c1"}}, self.daemon.running)

    def test_unreadable_row_is_an_error_of_its_own_and_is_logged_once(self):
        (service,) = fakes.router("r", fakes.connection("c1")).services
        bad = (model.Unreadable("c2", "no /etc/x.j2 for 10.0.0.0/8"),)
        self.server.routers["r"] = model.Router(
            "r", (dataclasses.replace(service, unreadable=bad),)
        )
        with self.assertLogs(level="ERROR") as logs:
            self.assertEqual(["ACTIVE", "ACTIVE", "ERROR"], self.settle())
        self.assertEqual(1, len(logs.output))
        detail = self.server.reasons["c2"].detail
        self.assertIn("no (a file) for 10.0.0.0/8.", detail)

    def test_standby_stops_the_daemon_and_says_nothing(self):
        before = self.settle()
        self.namespace.current_role = protocols.Role.STANDBY
        self.assertEqual(before, self.settle())
        self.assertEqual(
            ({}, {"r"}), (self.daemon.running, self.namespace.built)
        )
        self.namespace.broken = True
        with self.assertLogs(level="ERROR"):
            self.assertEqual(before, self.settle())

    def test_daemon_is_left_alone_until_the_role_is_known(self):
        before = self.settle()
        self.namespace.current_role = protocols.Role.UNKNOWN
        self.daemon.answering_peers = set()
        self.assertEqual(before, self.settle())
        self.assertIn("r", self.daemon.running)

    def test_arriving_router_is_filtered_before_it_gets_a_daemon(self):
        self.namespace.current_role = protocols.Role.ARRIVING
        self.assertEqual(["DOWN"] * 3, self.settle())
        self.assertEqual(
            ({}, {"r"}), (self.daemon.running, self.namespace.built)
        )
        self.assertEqual(reconciler.ARRIVAL_POLL, self.next_pass)

    def test_router_that_left_is_removed_and_not_polled(self):
        self.settle()
        del self.server.routers["r"]
        self.assertIsNone(self.reconciler.reconcile("r"))
        self.assertEqual(
            ({}, set()), (self.daemon.running, self.namespace.built)
        )
