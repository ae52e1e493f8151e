"""Loading and listing, against a fake of our own wrapper around VICI."""

import dataclasses
import ipaddress
import itertools
import random
import unittest

import vici.protocol

from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _listing
from neutron_vpnaas.agent.daemons.strongswan.vici import _loader
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from tests.unit.agent import fakes

SALT = b"salt"
VICI_LIMIT = 512 << 10


def child_sa(name, local=(), peer=(), carrying=True):
    return strongswan_sas.ChildSa(name, name, carrying, False, local, peer)


def ike_sa(name, children):
    return strongswan_sas.IkeSa(
        name, name, True, 1, False, True, False, False, tuple(children)
    )


def connection(id_, peer="192.0.2.2", cidrs=1, block=2, **more):
    cidrs = [f"10.{block}.{number}.0/24" for number in range(cidrs)]
    return fakes.connection(id_, peer=fakes.end(peer, *cidrs), **more)


class Charon:
    def __init__(self):
        self.loaded, self.loaded_keys, self.ike_sas = {}, set(), []
        self.long_listings = 0

    def conns(self):
        self.long_listings += 1
        return {
            k: strongswan_config.outline(v) for k, v in self.loaded.items()
        }

    def conn_names(self):
        return set(self.loaded)

    def keys(self):
        return set(self.loaded_keys)

    def load_key(self, name, key):
        if key["data"] == "refused":
            raise charon.Refused("bad key")
        self.loaded_keys.add(name)

    def unload_key(self, name):
        self.loaded_keys.remove(name)

    def load_conn(self, name, conn):
        if len(vici.protocol.Message.serialize({name: conn})) > VICI_LIMIT:
            raise ConnectionResetError
        self.loaded[name] = conn

    def unload_conn(self, name):
        del self.loaded[name]

    def sas(self):
        self.long_listings += 1
        return self.ike_sas

    def sas_without_children(self):
        return [dataclasses.replace(sa, children=()) for sa in self.ike_sas]

    def terminate_conn(self, name):
        self.ike_sas = [sa for sa in self.ike_sas if sa.name != name]

    def terminate_child(self, unique_id):
        self.ike_sas = [
            ike_sa(sa.name, (c for c in sa.children if c.name != unique_id))
            for sa in self.ike_sas
        ]

    def establish_all(self):
        self.ike_sas = [
            ike_sa(name, map(child_sa, conn["children"]))
            for name, conn in self.loaded.items()
        ]


def ids(child_names):
    return set(map(strongswan_config.connection_id, child_names))


class LoaderTest(unittest.TestCase):
    def setUp(self):
        self.charon, self.loader = Charon(), _loader.Loader()

    def load(self, *connections):
        self.loader.plan(self.charon, connections, SALT, False)
        return self.loader.load(self.charon)

    def loaded_ids(self):
        conns = self.charon.loaded.values()
        return ids(name for conn in conns for name in conn["children"])

    def test_connection_that_overflows_the_message_is_refused_alone(self):
        local = fakes.end("192.0.2.1", *(f"10.1.{n}.0/24" for n in range(4)))
        new, *running = (
            connection(
                f"{number:036}", cidrs=255, block=10 + number, local=local
            )
            for number in range(3)
        )
        self.assertEqual({}, self.load(*running).refused)
        self.assertEqual({new.id}, self.load(new, *running).refused.keys())
        self.assertEqual({each.id for each in running}, self.loaded_ids())

    def test_refused_key_fails_only_its_connection(self):
        bad = connection("bad", "192.0.2.3", psk="refused")
        plan = self.load(bad, connection("good"))
        self.assertEqual({"bad": "charon said: bad key"}, plan.refused)
        self.assertEqual({"good"}, self.loaded_ids())

    def test_unchanged_plan_is_reused_while_charon_holds_it(self):
        first = self.load(connection("c1"))
        self.assertIs(first, self.load(connection("c1")))
        self.assertEqual(1, self.charon.long_listings)
        self.charon = Charon()
        self.load(connection("c1"))
        self.assertEqual({"c1"}, self.loaded_ids())

    def test_keep_only_spares_a_sibling_on_the_same_ike_sa(self):
        kept, sibling = connection("kept"), connection("sibling", block=3)
        self.load(kept, sibling, connection("alone", "192.0.2.3"))
        self.charon.establish_all()
        # An agent that has just started can do this too.
        self.loader = _loader.Loader()
        plan = strongswan_config.plan([kept], SALT, False, ())
        self.loader.keep_only(self.charon, {"kept"}, lambda: plan)
        self.assertEqual({"kept"}, self.loaded_ids())
        (sa,) = self.charon.ike_sas
        self.assertEqual({"kept"}, ids(child.name for child in sa.children))
        self.load(kept, sibling)
        self.assertEqual({"kept", "sibling"}, self.loaded_ids())


class ListingTest(unittest.TestCase):
    def setUp(self):
        self.charon, self.clock = Charon(), fakes.Clock()
        self.listing = _listing.Listing(self.clock)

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
            self.clock.now += _listing.RELIST_AFTER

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
            plan = strongswan_config.plan(
                [fakes.connection(**ends)], SALT, False, ()
            )
            (tunnel,) = plan.tunnels
            children = [
                child_sa(name, some(), some(), chance.random() < 0.8)
                for name in itertools.islice(tunnel.children, 3)
            ]
            self.assertEqual(
                [
                    pair
                    for pair in tunnel.connection.pairs
                    if not any(child.serves(*pair) for child in children)
                ],
                tunnel.gaps([ike_sa(tunnel.ike_name, children)]),
            )
