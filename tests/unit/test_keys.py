"""Which connection wins a key clash."""

import itertools
import unittest

from neutron_vpnaas.ike import keys
from tests.unit.agent import fakes


def winners(*ranks, loaded=""):
    """Give the winner for each order of connections a, b and so on."""
    connections = [
        fakes.connection(id_, psk=id_, rank=rank)
        for id_, rank in zip("abc", ranks, strict=False)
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
