"""Listing SAs, and finding the subnet pairs that they leave out."""

import dataclasses
import ipaddress
import itertools
import random
import unittest

from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _listing
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from tests.unit.agent import fakes


def child_sa(name, local=(), peer=(), carrying=True):
    return strongswan_sas.ChildSa(name, name, carrying, False, local, peer)


def ike_sa(name, children):
    return strongswan_sas.IkeSa(
        name, name, True, 1, False, True, False, False, tuple(children)
    )


class Charon:
    def __init__(self):
        self.ike_sas, self.long_listings = [], 0

    def sas(self):
        self.long_listings += 1
        return self.ike_sas

    def sas_without_children(self):
        return [dataclasses.replace(sa, children=()) for sa in self.ike_sas]


class ListingTest(unittest.TestCase):
    def setUp(self):
        self.charon, self.clock = Charon(), fakes.Clock()
        self.listing = _listing.Listing(30, self.clock)

    def is_listed_again(self, children, change=lambda: None, token=1):
        self.charon.ike_sas = [ike_sa("ike", children)]
        self.listing.sas(self.charon, 0)
        self.listing.sas(self.charon, 1)
        before = self.charon.long_listings
        change()
        found = self.listing.sas(self.charon, token)
        self.assertEqual(self.charon.ike_sas, found)
        return self.charon.long_listings > before

    def test_only_many_quiet_children_are_remembered(self):
        many = [child_sa(f"c_{number}") for number in range(101)]

        def wait():
            self.clock.now += 30

        def lose_ike_sa():
            self.charon.ike_sas = []

        self.assertFalse(self.is_listed_again(many))
        self.assertTrue(self.is_listed_again(many[1:]))
        self.assertTrue(self.is_listed_again(many, token=2))
        self.assertTrue(self.is_listed_again(many, wait))
        self.assertTrue(self.is_listed_again(many, lose_ike_sa))
        unsettled = [*many, child_sa("c_new", carrying=False)]
        self.assertTrue(self.is_listed_again(unsettled))


class GapsTest(unittest.TestCase):
    def test_index_agrees_with_comparing_every_pair(self):
        chance = random.Random(1)

        def some():
            return tuple(
                ipaddress.ip_network(
                    (chance.getrandbits(5) << 27, chance.randint(1, 5)), False
                )
                for _ in range(chance.randint(1, 3))
            )

        for _ in range(300):
            ends = {
                side: fakes.end("192.0.2.1", *set(some()))
                for side in ("local", "peer")
            }
            rendered = strongswan_config.render(
                fakes.connection(**ends), b"salt"
            )
            children = [
                child_sa(name, some(), some(), chance.random() < 0.8)
                for name in itertools.islice(rendered.children, 3)
            ]
            self.assertEqual(
                [
                    pair
                    for pair in rendered.connection.pairs
                    if not any(child.serves(*pair) for child in children)
                ],
                rendered.gaps([ike_sa(rendered.ike_name, children)]),
            )
