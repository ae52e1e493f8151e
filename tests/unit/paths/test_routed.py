"""The rules of route-based connections, interpreted for random routers."""

import ipaddress
import itertools
import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.routed import _layout
from neutron_vpnaas.privileged import _routed_chains
from neutron_vpnaas.privileged import _routed_rules
from neutron_vpnaas.privileged import _routed_tables
from neutron_vpnaas.privileged import rules
from tests.unit.agent import fakes
from tests.unit.paths.packets import Packet
from tests.unit.paths.packets import holds

SUBNETS = ("10.1.0.0/24", "10.1.1.0/24", "10.1.2.0/24")
PEER_CIDRS = (
    "0.0.0.0/0",
    "10.0.0.0/8",
    "10.8.0.0/16",
    "10.8.0.0/24",
    "10.9.0.0/16",
    "10.9.0.0/24",
    "198.0.0.0/8",
)
MANY = [f"10.8.{n}.0/{24 + n % 2}" for n in range(0, 256, 3)]
VMS = [subnet.replace("0/24", "5") for subnet in SUBNETS]
ELSEWHERE = ("10.8.0.5", "10.8.1.5", "10.9.0.5", "10.9.1.5", "198.51.100.5")


def some_of(cidrs):
    return strategies.lists(
        strategies.sampled_from(cidrs), min_size=1, unique=True
    )


GROUP = strategies.tuples(some_of(SUBNETS), some_of(PEER_CIDRS))
GROUPS = strategies.lists(GROUP, min_size=1, max_size=3)
PROBES = list(itertools.product(VMS, (*VMS, *ELSEWHERE)))
UNREACHABLE = "unreachable"


def layout_of(groups, has_bgp=False):
    connections = [
        fakes.routed(f"c{number}", local, peer, tunnels=1, slot=number)
        for number, (local, peer) in enumerate(groups)
    ]
    this = _steps.Pass(
        fakes.router("r", *connections), protocols.Role.ACTIVE, "qrouter-r"
    )
    this.own_subnets = SUBNETS
    layout = _layout.of(this, userspace_esp=False)
    for connection in layout["connections"]:
        connection["has_bgp"] = has_bgp
    return layout


def within(cidrs, address):
    return any(holds(cidr, address) for cidr in cidrs)


class Routing:
    """A namespace's rules and tables, written in the agent's order."""

    def __init__(self, layout, *up):
        self.rules, self.tables = [], {}
        list(self.steps(layout))
        for connection in (layout["connections"][number] for number in up):
            self.tables[connection["table"]] = dict.fromkeys(
                map(ipaddress.ip_network, connection["peer"]),
                connection["tunnels"][0]["device"],
            )

    def steps(self, layout):
        during, after = _routed_tables.stages(4, layout, self.tables)
        yield from self._set_tables(during)
        wanted = _routed_rules.build(4, layout)
        for command, rule in _routed_rules.changes(set(self.rules), wanted):
            (self.rules.append if command == "add" else self.rules.remove)(
                rule
            )
            self.rules.sort(key=lambda rule: rule.priority)
            yield
        yield from self._set_tables(after)

    def _set_tables(self, wanted):
        for line in list(_routed_tables.commands(self.tables, wanted)):
            *words, _, number = line.split()[1:]
            table = self.tables.setdefault(int(number), {})
            match words:
                case ["replace", "unreachable", cidr]:
                    table[ipaddress.ip_network(cidr)] = None
                case ["replace", cidr, "dev", device]:
                    table[ipaddress.ip_network(cidr)] = device
                case ["flush", "exact", cidr]:
                    del table[ipaddress.ip_network(cidr)]
            yield

    def ending(self, source, target):
        """Give the table that routes a packet, or UNREACHABLE."""
        for rule in self.rules:
            if rule.arriving_on or not (
                holds(rule.source, source) and holds(rule.destination, target)
            ):
                continue
            if rule.table == rules.MAIN_TABLE:
                break
            for cidr, device in self.tables.get(rule.table, {}).items():
                if holds(cidr, target):
                    return rule.table if device else UNREACHABLE
        return rules.MAIN_TABLE


def allowed(layout, up, source, target):
    """Give the endings that the longest peer CIDR of the source allows."""
    claims = [
        (ipaddress.ip_network(cidr).prefixlen, number, connection["table"])
        for number, connection in enumerate(layout["connections"])
        for cidr in connection["peer"]
        if within(connection["local"], source) and holds(cidr, target)
    ]
    if not claims or target in VMS:
        return {rules.MAIN_TABLE}
    longest = max(claims)[0]
    found = {
        t for size, number, t in claims if size == longest and number in up
    }
    return found or {UNREACHABLE}


class RoutedTest(unittest.TestCase):
    @fakes.seeded
    @hypothesis.given(GROUPS)
    def test_the_longest_peer_cidr_of_a_source_keeps_its_packets(self, groups):
        layout = layout_of(groups)
        for up in range(len(groups)):
            routing = Routing(layout, up)
            for ends in PROBES:
                self.assertIn(
                    routing.ending(*ends), allowed(layout, [up], *ends)
                )

    @hypothesis.settings(fakes.seeded, max_examples=40)
    @hypothesis.given(GROUPS, GROUP, strategies.booleans())
    def test_no_step_of_an_edit_misroutes_a_packet(
        self, groups, edited, has_bgp
    ):
        before, after = (
            layout_of(each, has_bgp)
            for each in (groups, [edited, *groups[1:]])
        )
        up = range(len(groups))
        routing, endings = Routing(before, *up), {}
        for ends in PROBES:
            old, new = (allowed(each, up, *ends) for each in (before, after))
            # BIRD brings the routes for new CIDRs, and may lose a wide one.
            may_wait = old != new or has_bgp
            endings[ends] = old | new | ({UNREACHABLE} if may_wait else set())
        for _ in routing.steps(after):
            for ends in PROBES:
                self.assertIn(routing.ending(*ends), endings[ends], ends)
        for ends in PROBES:
            self.assertIn(
                routing.ending(*ends),
                allowed(after, up, *ends)
                | ({UNREACHABLE} if has_bgp else set()),
            )

    def test_only_a_peer_cidr_of_everything_has_rules_without_a_destination(
        self,
    ):
        # The kernel refuses such a rule beside a narrower one of its priority.
        layout = layout_of([(SUBNETS, ["10.0.0.0/8", "198.0.0.0/8"])])
        found = _routed_rules.build(4, layout)
        self.assertEqual(
            {"0.0.0.0/1", "128.0.0.0/1"},
            {r.destination for r in found if r.table != rules.MAIN_TABLE},
        )

    def test_the_last_connection_leaves_no_unreachable_route(self):
        routing = Routing(layout_of([(SUBNETS, PEER_CIDRS)]))
        self.assertTrue(any(routing.tables.values()))
        list(routing.steps(layout_of([])))
        self.assertEqual(
            [], [*routing.rules, *filter(None, routing.tables.values())]
        )

    def test_more_peer_cidrs_need_no_more_rules(self):
        few, many = (
            layout_of([(SUBNETS, peers), (SUBNETS, ["0.0.0.0/0"])])
            for peers in (MANY[:2], MANY)
        )
        self.assertEqual(len(Routing(few).rules), len(Routing(many).rules))

    def test_a_tunnel_delivers_from_each_of_many_peer_cidrs(self):
        layout = layout_of([(SUBNETS, MANY)])
        chains = _routed_chains.by_address(4, layout)
        self.assertLess(max(map(len, chains.values())), 10)
        device = layout["connections"][0]["tunnels"][0]["device"]
        for number in range(256):
            packet = Packet(f"10.8.{number}.5", VMS[0], arrives_on=device)
            self.assertEqual(
                not within(MANY, packet.source),
                packet.is_dropped(chains, _routed_chains.ADDRESSES),
            )

    @fakes.seeded
    @hypothesis.given(GROUPS)
    def test_a_tunnel_delivers_only_between_its_two_groups(self, groups):
        layout = layout_of(groups)
        chains = _routed_chains.by_address(4, layout)
        addresses = itertools.product((*VMS, *ELSEWHERE), repeat=2)
        for ends, connection in itertools.product(
            addresses, layout["connections"]
        ):
            source, target = ends
            packet = Packet(
                *ends, arrives_on=connection["tunnels"][0]["device"]
            )
            self.assertEqual(
                source not in VMS
                and within(connection["peer"], source)
                and within(connection["local"], target),
                not packet.is_dropped(chains, _routed_chains.ADDRESSES),
                packet,
            )

    def test_an_inside_address_leaves_only_by_its_tunnel(self):
        layout = layout_of([(SUBNETS, PEER_CIDRS)])
        chains = _routed_chains.by_source(4, layout)
        [tunnel] = layout["connections"][0]["tunnels"]
        for device in (tunnel["device"], "qg-1"):
            packet = Packet(
                tunnel["inside"][0], ELSEWHERE[0], leaves_on=device
            )
            found = packet.is_dropped(chains, _routed_chains.SOURCES)
            self.assertEqual(device == "qg-1", found)

    def test_no_other_device_reaches_an_inside_address(self):
        layout = layout_of([(SUBNETS, PEER_CIDRS)])
        chains = _routed_chains.by_address(4, layout)
        near, far = layout["connections"][0]["tunnels"][0]["inside"]
        for ends, is_dropped in (
            ((far, near), True),
            ((VMS[0], far), True),
            ((VMS[0], ELSEWHERE[0]), False),
        ):
            found = Packet(*ends).is_dropped(chains, _routed_chains.ADDRESSES)
            self.assertEqual(is_dropped, found, ends)
