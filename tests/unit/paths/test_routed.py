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
from neutron_vpnaas.privileged import rules
from tests.unit.agent import fakes
from tests.unit.paths.packets import Packet
from tests.unit.paths.packets import holds

SUBNETS = ("10.1.0.0/24", "10.1.1.0/24", "10.1.2.0/24")
PEER_CIDRS = ("0.0.0.0/0", "10.0.0.0/8", "10.8.0.0/16", "10.8.0.0/24")
VMS = [subnet.replace("0/24", "5") for subnet in SUBNETS]
ELSEWHERE = ("10.8.0.5", "10.8.1.5", "10.9.0.5", "198.51.100.5")


def some_of(cidrs):
    return strategies.lists(
        strategies.sampled_from(cidrs), min_size=1, unique=True
    )


GROUPS = strategies.lists(
    strategies.tuples(some_of(SUBNETS), some_of(PEER_CIDRS)),
    min_size=1,
    max_size=3,
)


def layout_of(groups):
    connections = [
        fakes.routed(f"c{number}", local, peer, tunnels=1, slot=number)
        for number, (local, peer) in enumerate(groups)
    ]
    this = _steps.Pass(
        fakes.router("r", *connections), protocols.Role.ACTIVE, "qrouter-r"
    )
    this.own_subnets = SUBNETS
    return _layout.of(this, userspace_esp=False)


def within(cidrs, address):
    return any(holds(cidr, address) for cidr in cidrs)


def tables_asked(layout, source, target):
    """Give the tables that a packet meets if none of them has a route."""
    asked = set()
    for rule in sorted(
        _routed_rules.build(4, layout), key=lambda r: r.priority
    ):
        if rule.arriving_on or not (
            holds(rule.source, source) and holds(rule.destination, target)
        ):
            continue
        if rule.action == "unreachable":
            return asked
        asked.add(rule.table)
        if rule.table == rules.MAIN_TABLE:
            return asked
    return asked | {rules.MAIN_TABLE}


class RoutedTest(unittest.TestCase):
    @fakes.seeded
    @hypothesis.given(GROUPS)
    def test_the_longest_peer_cidr_of_a_source_keeps_its_packets(self, groups):
        layout = layout_of(groups)
        for source, target in itertools.product(VMS, (*VMS, *ELSEWHERE)):
            claims = [
                (ipaddress.ip_network(cidr).prefixlen, connection["table"])
                for connection in layout["connections"]
                for cidr in connection["peer"]
                if within(connection["local"], source) and holds(cidr, target)
            ]
            wanted = {rules.MAIN_TABLE}
            if claims and target not in VMS:
                wanted = {
                    t for length, t in claims if length == max(claims)[0]
                }
            self.assertEqual(wanted, tables_asked(layout, source, target))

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
