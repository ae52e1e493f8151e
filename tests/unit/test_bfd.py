"""The verdict that servers and agents draw from the agents' BFD sessions."""

import itertools
import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.wire import _bfd
from tests.unit.agent import fakes

_HOSTS = "abcde"
_LINKS = list(map(frozenset, itertools.combinations(_HOSTS, 2)))


def view(up="", down="", isolated=False):
    return _bfd.View(frozenset(up), frozenset(down), isolated)


def verdict(**views):
    return _bfd.unreachable(views, views)


def views_with(broken):
    """Give the true view of each host while these links are broken."""
    views = {}
    for host in _HOSTS:
        down = {peer for peer in _HOSTS if {host, peer} in broken}
        up = set(_HOSTS) - down - {host}
        views[host] = view(up, down, not up)
    return views


class VerdictTest(unittest.TestCase):
    def test_crash_needs_every_witness(self):
        a, c = view("b", "c"), view("ab")
        self.assertEqual({}, verdict(a=a, b=view("ac"), c=c))
        self.assertEqual({"c": True}, verdict(a=a, b=view("a", "c"), c=c))

    def test_one_witness_is_not_sure(self):
        self.assertEqual({"b": False}, verdict(a=view("", "b"), b=view("a")))

    def test_two_hosts_that_accuse_each_other_both_stay(self):
        self.assertEqual({}, verdict(a=view("", "b"), b=view("", "a")))

    def test_host_that_crashed_earlier_vouches_for_nobody(self):
        a = view("", "bc", isolated=True)
        self.assertEqual(
            {"b", "c"}, verdict(a=a, b=view("a", "c"), c=view("ab")).keys()
        )

    def test_dead_agent_is_no_witness(self):
        views = {"a": view("b", "c"), "b": view("ac"), "c": view("ab")}
        self.assertEqual({"c": False}, _bfd.unreachable(views, "ac"))

    def test_session_that_the_accused_does_not_keep_says_nothing(self):
        self.assertEqual({}, verdict(a=view("b", "c"), b=view("a"), c=view()))

    @fakes.seeded
    @hypothesis.given(
        strategies.sets(strategies.sampled_from(_LINKS)),
        strategies.sets(strategies.sampled_from(_HOSTS)),
    )
    def test_exactly_the_hosts_that_fence_themselves_are_lost(
        self, links, cut
    ):
        views = views_with(links | {x for x in _LINKS if x & cut})
        isolated = {host for host in views if views[host].is_isolated}
        expected = set() if isolated == set(_HOSTS) else isolated
        self.assertEqual(dict.fromkeys(expected, True), verdict(**views))


class FormatTest(unittest.TestCase):
    def test_view_survives_the_database(self):
        for each in (view("ab", "c"), view("", "ab", True)):
            self.assertEqual(each, _bfd.read_view(_bfd.write_view(each, 1.0)))

    def test_unreadable_view_is_none(self):
        for text in (None, "", "[]", "{}", '{"up": 1}', "{"):
            self.assertIsNone(_bfd.read_view(text))
