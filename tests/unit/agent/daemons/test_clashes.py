"""Telling a peer that keeps one SA from one that merely closes SAs."""

import dataclasses
import itertools
import unittest

from neutron_vpnaas.agent.daemons import _clashes
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.model.reasons import Cause
from tests.unit.agent import fakes

A = fakes.connection("a")
B = fakes.connection("b", peer=fakes.end("192.0.2.2", "10.3.0.0/24"))
OTHER_IKE = dataclasses.replace(B, ike=dataclasses.replace(B.ike, version=1))
ELSEWHERE = fakes.connection("b", peer=fakes.end("192.0.2.3", "10.3.0.0/24"))


class DisplacementsTest(unittest.TestCase):
    def causes_after(self, second, *steps):
        """A step is its time, and who has an SA. A capital marks a new SA."""
        watcher, serials = _clashes.Displacements(), itertools.count(1)
        connections, children = {"a": A, "b": second}, {}
        for now, letters in steps:
            children = {k: v for k, v in children.items() if k in letters}
            for id_ in (each.lower() for each in letters if each.isupper()):
                serial, sides = str(next(serials)), connections[id_].selectors
                sa = strongswan_sas.ChildSa(id_, serial, True, False, *sides)
                children[id_] = [sa]
            found = watcher.step([A, second], children, children.keys(), now)
        return {id_: cause for id_, (cause, _) in found.items()}

    def test_sas_that_take_turns_are_named_until_both_stay(self):
        turns = (0, "A"), (20, "B"), (40, "A")
        both = dict.fromkeys("ab", Cause.ONE_SA)
        self.assertEqual(both, self.causes_after(B, *turns))
        self.assertEqual({}, self.causes_after(B, *turns, (50, "aB")))
        self.assertEqual({}, self.causes_after(B, *turns[:2]))
        self.assertEqual({}, self.causes_after(ELSEWHERE, *turns))

    def test_ike_sa_may_be_closed_ten_seconds_late(self):
        turns = (0, "A"), (1, "aB"), (11, "b"), (12, "Ab"), (22, "a")
        both = dict.fromkeys("ab", Cause.SECOND_IKE_SA)
        self.assertEqual(
            both, self.causes_after(OTHER_IKE, *turns, (30, "aB"))
        )
        self.assertEqual({}, self.causes_after(B, *turns))

    def test_sa_that_is_set_up_again_at_once_counts_too(self):
        turns = (0, "AB"), (1, "Ab"), (2, "Ab"), (3, "Ab")
        self.assertEqual({"a", "b"}, self.causes_after(B, *turns).keys())
        self.assertEqual({}, self.causes_after(B, *turns[:3]))

    def test_idle_sas_and_rekeys_are_no_clash(self):
        idle = [
            (start + offset, letters)
            for start in (65, 130, 195)
            for offset, letters in enumerate(("b", "Ab", "a", "aB"))
        ]
        for end in range(1, len(idle)):
            self.assertEqual({}, self.causes_after(B, (0, "AB"), *idle[:end]))
        rekeys = ((20 * number, "AB") for number in range(9))
        self.assertEqual({}, self.causes_after(B, *rekeys))

    def test_refusal_is_no_wrong_key_if_that_key_works(self):
        for second, expected in ((OTHER_IKE, ["b"]), (B, []), (ELSEWHERE, [])):
            found = _clashes.refused_ike_sas(
                [A, second], {"a"}, {"b": Cause.KEY_OR_IDENTITY}
            )
            self.assertEqual(expected, list(dict(found)))
