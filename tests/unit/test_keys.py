"""Which connection wins a key clash."""

import dataclasses
import itertools
import unittest

from neutron_vpnaas import model
from neutron_vpnaas.ike import keys
from tests.unit.agent import fakes

NAME = model.Identity("name", "branch")


def winners(*ranks, loaded=""):
    """Give the winner for each order of connections a, b and so on."""
    connections = [
        fakes.at_site(site, "abc"[site], NAME, rank=rank)
        for site, rank in enumerate(ranks)
    ]
    found = set()
    for listed in itertools.permutations(connections):
        ordered = keys.by_precedence(listed, lambda each: each.id in loaded)
        lost = keys.clashes(ordered, keys.by_peer)
        found |= {each.id for each in listed} - lost.keys()
    return found


class PrecedenceTest(unittest.TestCase):
    def test_key_that_was_set_first_wins_whatever_is_loaded(self):
        for loaded in ("", "a", "b", "c"):
            self.assertEqual({"b"}, winners(3, 1, 2, loaded=loaded))

    def test_key_of_an_earlier_release_wins_over_a_ranked_one(self):
        self.assertEqual({"b"}, winners(1, None, loaded="a"))

    def test_without_ranks_the_loaded_one_wins_and_then_the_lowest_id(self):
        self.assertEqual({"b"}, winners(None, None, loaded="b"))
        self.assertEqual({"a"}, winners(None, None))


class ExemptionTest(unittest.TestCase):
    def test_twins_and_rotations_do_not_clash(self):
        first, other = (fakes.at_site(n, "ab"[n], NAME) for n in (0, 1))
        rotating = model.PreSharedKey("b", previous=first.auth)
        for changes in (
            {"tunnels": first.tunnels},
            {"traffic": first.traffic},
            {"auth": rotating},
        ):
            second = dataclasses.replace(other, **changes)
            self.assertEqual({}, keys.clashes([first, second], keys.by_peer))
