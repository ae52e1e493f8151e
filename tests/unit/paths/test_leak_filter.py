"""The rules of a namespace, interpreted and compared with the model."""

import dataclasses
import itertools
import unittest

from neutron_vpnaas.agent import _leak_filter
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.model import Subnets
from neutron_vpnaas.privileged import _conntrack
from neutron_vpnaas.privileged import _filter_chains
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _policy_routing
from neutron_vpnaas.privileged import leak_filter as filter_rules
from neutron_vpnaas.privileged import rules
from tests.functional.paths import model
from tests.functional.paths.routers import SUBNETS
from tests.unit.agent import fakes
from tests.unit.paths import routers
from tests.unit.paths.packets import Packet
from tests.unit.paths.packets import holds

RULE = model.Rule(SUBNETS, is_ovn=False)
NO_TUNNEL = "routed as without a VPN"


def table_for(routing_rules, tunnel_routes, source, target):
    """Give the routing table that answers, or None for a blackhole."""
    start = 0
    for rule in sorted(routing_rules, key=lambda rule: rule.priority):
        if (
            rule.priority >= start
            and not rule.arriving_on
            and holds(rule.source, source)
            and holds(rule.destination, target)
        ):
            start = rule.goto or start
            if rule.action == "blackhole":
                return None
            if rule.table and (
                rule.table != 220
                or any(
                    holds(str(route), target)
                    and route.prefixlen >= rule.shortest_route
                    for route in tunnel_routes
                )
            ):
                return rule.table
    return rules.MAIN_TABLE


def new_filter(userspace_esp=False, is_ovn=False, up=(), **more):
    return _leak_filter.LeakFilter(
        userspace_esp, is_ovn, lambda router_id: frozenset(up), **more
    )


class Namespace:
    def __init__(self, router, userspace_esp, outcome=None):
        leak_filter = new_filter(userspace_esp)
        if outcome:
            leak_filter.follow(router, outcome)
        wanted = leak_filter.rules(router, 1500)
        flows = filter_rules.read_flows(wanted.flows)
        self.treatments = _flows.treatments(flows, wanted.nested)
        self.spared = _flows.spared(self.treatments, routers.networks(SUBNETS))
        position = _filter_chains.on_gateway("qg-1", userspace_esp)
        self.chains = {
            version: _filter_chains.build(
                version, position, self.treatments, self.spared
            )
            for version in (4, 6)
        }

    def drops(self, packet):
        return packet.is_dropped(self.chains[6 if ":" in packet.source else 4])

    def of_version(self, version):
        return {
            pair: treatment
            for pair, treatment in self.treatments.items()
            if pair[0].version == version
        }

    def routing_rules(self, version):
        these = self.of_version(version)
        if not these:
            return set()
        return _policy_routing.to_userspace_esp(2000, these, self.spared, ())


class ModelTest(unittest.TestCase):
    def assert_ends_right(self, router, source, target, ending):
        allowed = {
            place if place == model.DROPPED or "peer" in place else NO_TUNNEL
            for place in RULE.endings(router, source, target)
        }
        self.assertIn(ending, allowed, f"{source} to {target} on {router}")

    def test_kernel_esp_needs_no_news_of_the_sas(self):
        for router in routers.seeded():
            namespace = Namespace(routers.as_fetched(router), False)
            for source, target in routers.PROBES:
                sa = routers.chosen_sa(router, source, target)
                if any(holds(str(own), target) for own in namespace.spared):
                    sa = None
                ending, peer = NO_TUNNEL, None
                if sa is not None:
                    ending, peer = model.at_peer(sa), routers.peer_address(sa)
                if namespace.drops(Packet(source, target, peer)):
                    ending = model.DROPPED
                self.assert_ends_right(router, source, target, ending)

    def test_userspace_esp(self):
        for router in routers.seeded():
            namespace = Namespace(
                routers.as_fetched(router), True, routers.outcome(router)
            )
            routing = {v: namespace.routing_rules(v) for v in (4, 6)}
            routes = routers.tunnel_routes(router)
            for source, target in routers.PROBES:
                table = table_for(
                    routing[6 if ":" in source else 4], routes, source, target
                )
                packet, ending = Packet(source, target), NO_TUNNEL
                if table == 220:
                    sa = routers.chosen_sa(router, source, target)
                    packet.leaves_on = "ipsec0"
                    ending = model.DROPPED if sa is None else model.at_peer(sa)
                if table is None or namespace.drops(packet):
                    ending = model.DROPPED
                self.assert_ends_right(router, source, target, ending)

    def test_no_step_of_a_rewrite_misroutes_a_packet(self):
        def tables(present):
            routes = routers.networks(["0.0.0.0/0"])
            return [table_for(present, routes, *probe) for probe in probes]

        probes = [probe for probe in routers.PROBES if ":" not in probe[0]]
        present = set()
        for router in itertools.islice(routers.seeded(), 12):
            namespace = Namespace(routers.as_fetched(router), False)
            steps = _policy_routing.changes(
                4, present, namespace.of_version(4), namespace.spared, ()
            )
            seen = [tables(present)]
            for command, rule in steps:
                (present.add if command == "add" else present.remove)(rule)
                seen.append(tables(present))
            for each in seen:
                self.assertIn(each, (seen[0], seen[-1]), router)


def connection(id_, peer_address, *cidrs, local=("10.60.0.0/24",), **more):
    return fakes.connection(
        id_,
        local=fakes.end("192.0.2.1", *local),
        peer=fakes.end(peer_address, *cidrs),
        **more,
    )


class CaseTest(unittest.TestCase):
    wide = connection("wide", "192.0.2.7", "10.9.0.0/16")

    def test_clear_packets_from_a_peer_cidr_are_dropped(self):
        namespace = Namespace(fakes.router("r", self.wide), False)
        for source, target, is_dropped in (
            ("10.9.0.5", "10.60.0.5", True),
            ("10.9.0.5", "10.60.1.5", False),
            ("10.8.0.5", "10.60.0.5", False),
        ):
            packet = Packet(source, target, None, "qg-1", "qr-1")
            self.assertEqual(is_dropped, namespace.drops(packet))

    def test_flow_under_nat_is_dropped_although_an_sa_matches(self):
        namespace = Namespace(fakes.router("r", self.wide), False)
        packet = Packet("10.60.0.5", "10.9.0.5", "192.0.2.7")
        self.assertFalse(namespace.drops(packet))
        packet.is_translated = True
        self.assertTrue(namespace.drops(packet))

    def test_userspace_routing_alone_keeps_a_lost_sa_from_the_wider_peer(self):
        narrow = connection("narrow", "192.0.2.8", "10.9.1.0/24")
        namespace = Namespace(fakes.router("r", self.wide, narrow), True)
        routing, probe = namespace.routing_rules(4), ("10.60.0.5", "10.9.1.5")
        routes = [*self.wide.traffic.peer]
        self.assertIsNone(table_for(routing, routes, *probe))
        routes += narrow.traffic.peer
        self.assertEqual(220, table_for(routing, routes, *probe))

    def test_peers_that_look_alike_are_told_apart_by_their_sas(self):
        packet = Packet("10.60.0.5", "10.9.1.5", "192.0.2.7")
        for address in ("192.0.2.7", "0.0.0.0"):
            narrow = connection("narrow", address, "10.9.1.0/24")
            router = fakes.router("r", self.wide, narrow)
            for up, is_dropped in (({"wide"}, True), ({"narrow"}, False)):
                outcome = protocols.Outcome(frozenset(up))
                namespace = Namespace(router, False, outcome)
                self.assertEqual(is_dropped, namespace.drops(packet))

    def test_disabled_connection_keeps_its_traffic_only_on_ovn(self):
        narrow = connection(
            "narrow", "192.0.2.8", "10.9.1.0/24", enabled=False
        )
        router = fakes.router("r", self.wide, narrow)
        blocked = [("10.60.0.0/24", "10.9.1.0/24", 24, None)]
        for is_ovn, nested in ((True, blocked), (False, [])):
            found = new_filter(is_ovn=is_ovn).rules(router, 1500)
            self.assertEqual(nested, found.nested)

    def test_removed_pairs_stay_until_their_sas_have_ended(self):
        narrow = connection("narrow", "192.0.2.8", "10.9.1.0/24")
        both, alone = (
            fakes.router("r", narrow, *w) for w in ([self.wide], [])
        )
        final = new_filter().rules(alone, 1500)
        active, standby = new_filter(), new_filter()
        before = active.rules(both, 1500)
        for _ in range(2):
            during = active.rules(alone, 1500)
            self.assertCountEqual(before.flows, during.flows)
            self.assertEqual(before.nested, during.nested)
            active.follow(alone, protocols.Outcome(may_have_old_sas=True))
        active.follow(alone, protocols.Outcome())
        self.assertEqual(final, active.rules(alone, 1500))
        standby.rules(both, 1500)
        self.assertEqual(final, standby.rules(alone, 1500, has_daemon=False))

    def test_widening_a_route_based_peer_cidr_drops_no_packet(self):
        leak_filter = new_filter()
        for cidr in ("10.8.0.0/16", "10.8.0.0/15"):
            router = fakes.router("r", fakes.routed(peer=[cidr]))
            wanted = leak_filter.rules(router, 1500)
        flows = filter_rules.read_flows(wanted.flows)
        chains = _filter_chains.build(
            4,
            _filter_chains.on_gateway("qg-1", userspace_esp=False),
            _flows.treatments(flows, wanted.nested),
            (),
        )
        for device in ("vpn-1", "qg-1"):
            packet = Packet("10.1.0.5", "10.8.0.5", leaves_on=device)
            self.assertEqual(device == "qg-1", packet.is_dropped(chains))
        leak_filter.follow(router, protocols.Outcome())
        self.assertEqual(
            new_filter().rules(router, 1500), leak_filter.rules(router, 1500)
        )

    def test_new_agent_asks_the_daemon_before_it_opens_or_closes_a_pair(self):
        narrow = connection("narrow", "0.0.0.0", "10.9.1.0/24")
        router = fakes.router("r", self.wide, narrow)
        for up, peers in ((["wide"], None), (["wide", "narrow"], [])):
            (row,) = new_filter(up=up).rules(router, 1500).nested
            self.assertEqual(peers, row[-1])

    def test_peer_cidr_inside_an_own_subnet_is_not_spared(self):
        local, own, *peers = routers.networks(
            ["10.1.0.0/24", "10.2.0.0/24", "10.0.0.0/8", "10.2.0.0/25"]
        )
        spared = _flows.spared(itertools.product([local], peers), [own])
        self.assertEqual(["10.1.0.0/24", "10.2.0.128/25"], [*map(str, spared)])

    def test_long_lists_are_short_chains_that_decide_alike(self):
        local = [f"10.70.{n}.0/24" for n in range(0, 40, 2)]
        peers = [f"10.9.{n}.0/24" for n in range(0, 100, 2)]
        large = connection("large", "192.0.2.8", *peers, local=local)
        namespace = Namespace(fakes.router("r", large), False)
        self.assertLess(max(map(len, namespace.chains[4].values())), 20)
        for number in range(100):
            near, far = f"10.70.{number % 40}.5", f"10.9.{number // 2}.5"
            is_claimed = number % 4 == 0
            for packet in (
                Packet(near, far),
                Packet(far, near, arrives_on="qg-1"),
            ):
                self.assertEqual(is_claimed, namespace.drops(packet), packet)

    def test_rules_grow_with_the_sum_of_the_subnets(self):
        def count(locals_, peers):
            large = connection(
                "large",
                "192.0.2.8",
                *(f"10.9.{n}.0/24" for n in range(peers)),
                local=[f"10.70.{n}.0/24" for n in range(locals_)],
            )
            traffic = Subnets(large.traffic.local, self.wide.traffic.peer)
            wide = dataclasses.replace(self.wide, traffic=traffic)
            namespace = Namespace(fakes.router("r", wide, large), True)
            chains = namespace.chains[4].values()
            return sum(map(len, chains)) + len(namespace.routing_rules(4))

        self.assertEqual(
            count(2, 32) - count(2, 31), count(32, 32) - count(32, 31)
        )
        self.assertLess(count(32, 32), 32 * 32)

    def test_only_the_flows_of_the_pairs_are_forgotten(self):
        line = "udp 17 9 src={} dst={} sport=5 dport=9 src={} dst=172.24.4.9 "
        listing = "\n".join(
            line.format(*addresses)
            for addresses in (
                ("10.60.0.5", "10.9.1.5", "10.9.1.5"),
                ("10.60.0.5", "10.8.1.5", "10.8.1.5"),
                ("10.60.1.5", "10.9.2.5", "10.9.2.5"),
                # This one goes to a floating IP.
                ("10.60.0.5", "10.9.2.5", "10.60.1.5"),
            )
        )
        peers = routers.networks(["10.9.1.0/24", "10.9.2.0/24"])
        pairs = list(itertools.product(self.wide.traffic.local, peers))
        self.assertEqual(pairs[:1], list(_conntrack.pairs_in(listing, pairs)))


class RecheckTest(unittest.TestCase):
    def seconds_until_due(self, *ups):
        clock, router = fakes.Clock(), fakes.router("r", fakes.connection())
        leak_filter = new_filter(clock=clock)
        for up in ups:
            leak_filter.note_check()
            leak_filter.follow(router, protocols.Outcome(frozenset(up)))
        for seconds in range(1000):
            if leak_filter.is_check_due():
                return seconds
            clock.now += 1
        return None

    def test_rules_are_read_back_sooner_while_a_tunnel_is_down(self):
        self.assertIsNone(self.seconds_until_due({"c1"}))
        self.assertEqual(5, self.seconds_until_due({"c1"}, ()))
        self.assertEqual(45, self.seconds_until_due((), ()))
