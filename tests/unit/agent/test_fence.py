"""When a host that has lost its BFD sessions steps back, and returns."""

import math
import unittest

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import fetcher
from neutron_vpnaas.agent.ovn import _fence
from neutron_vpnaas.agent.ovn import _isolation
from neutron_vpnaas.agent.status import tracker
from tests.unit.agent import fakes
from tests.unit.test_bfd import view

_UP = {"state": "up", "flap_count": "1"}
_LOST = {"state": "down", "flap_count": "2"}
_NEVER_UP = {"state": "down", "flap_count": "0"}


def published(witnesses="bc", peers="", **views):
    """By default, b and c have yet to notice any fault of a."""
    views = {"b": view("ac"), "c": view("ab")} | views
    return _isolation.Published(views, frozenset(witnesses), frozenset(peers))


def view_of(known, **tunnels):
    return _isolation.Sessions.read(tunnels.items(), known).view()


class SessionsTest(unittest.TestCase):
    def test_session_to_a_compute_node_does_not_save_the_host(self):
        found = view_of(published(), b=_LOST, c=_LOST, compute=_UP)
        self.assertEqual(view("", "bc", isolated=True), found)

    def test_lost_compute_node_can_be_the_second_session(self):
        found = view_of(published(), b=_LOST, compute=_LOST)
        self.assertEqual(view("", "b", isolated=True), found)

    def test_session_that_never_was_up_says_nothing(self):
        found = view_of(published(), b=_NEVER_UP, c=_NEVER_UP)
        self.assertEqual(view(), found)

    def test_sessions_that_a_reboot_did_not_bring_back_are_lost(self):
        found = view_of(published(peers="bc"), b=_NEVER_UP, c=_NEVER_UP)
        self.assertEqual(view("", "bc", isolated=True), found)

    def test_tunnel_whose_bfd_was_turned_off_is_forgotten(self):
        found = view_of(published(peers="bc"), b=_UP, c={})
        self.assertEqual(view("b"), found)


class IsolationTest(unittest.TestCase):
    def setUp(self):
        self.isolation = _isolation.Isolation("a")
        self.isolation.proved_at = 99

    def fence_at(self, up="", down="bc", **others):
        sessions = _isolation.Sessions(*map(frozenset, (up, down, "bc")))
        self.isolation.note(sessions, 100)
        return self.isolation.fence_at(sessions, published(**others))

    def test_one_session_left_or_only_one_lost_is_no_isolation(self):
        self.assertEqual(math.inf, self.fence_at(up="c", down="bx"))
        self.assertEqual(math.inf, self.fence_at(down="b"))
        self.assertEqual(math.inf, self.isolation.proof_due_at())

    def test_isolated_host_runs_on_only_while_its_writes_succeed(self):
        self.assertEqual(101, self.fence_at())
        self.assertEqual(100, self.isolation.proof_due_at())
        self.isolation.proved_at = 100.5
        self.assertEqual(110.5, self.fence_at())
        self.assertEqual(104.5, self.isolation.proof_due_at())

    def test_host_that_the_others_have_lost_stops_at_once(self):
        self.isolation.proved_at = 100.5
        others = {"b": view("c", "a"), "c": view("b", "a")}
        self.assertEqual(100, self.fence_at(**others))

    def test_last_view_of_a_dead_agent_does_not_vouch_for_the_host(self):
        self.isolation.proved_at = 100.5
        self.assertEqual(100, self.fence_at(witnesses="b", b=view("c", "a")))


class FenceTest(unittest.TestCase):
    def setUp(self):
        self.server = fakes.Server(fakes.router("r", fakes.connection()))
        listeners = fetcher.Listeners(lambda _: None, lambda: None, set)
        self.desired = fetcher.Fetcher(
            self.server, tracker.StatusTracker(30), listeners, 60
        )
        self.desired.fetch()
        self.woken, self.error = [], None
        self.fence = _fence.Fence(
            self.desired, self.woken.append, self.disconnect
        )

    def disconnect(self):
        if self.error:
            raise self.error

    def test_router_is_held_until_a_later_fetch_has_confirmed_it(self):
        with self.assertLogs(level="ERROR"):
            self.fence.close()
        self.assertTrue(self.fence.holds("r") and self.fence.holds("new"))
        self.server.away = True
        self.assertFalse(self.fence.open())
        self.assertRaises(protocols.Failure, self.desired.fetch)
        self.assertFalse(self.fence.open())
        self.assertTrue(self.fence.holds("r"))
        self.server.away = False
        self.desired.fetch()
        self.assertTrue(self.fence.open())
        self.assertFalse(self.fence.holds("r"))
        self.assertEqual(["r", "r"], self.woken)

    def test_daemons_stop_even_if_the_links_cannot_be_taken_down(self):
        self.error = protocols.Failure("privsep is away")
        with self.assertLogs(level="ERROR"):
            self.assertRaises(protocols.Failure, self.fence.close)
        self.assertTrue(self.fence.holds("r"))
        self.assertEqual(["r"], self.woken)
