"""OVN's routing and our policies, interpreted and compared with the model."""

import ipaddress
import re
import unittest

from neutron_vpnaas import constants
from neutron_vpnaas.server.ovn.gateway import _router_policies as policies
from tests.functional.paths import model
from tests.functional.paths.routers import APPLIANCE
from tests.functional.paths.routers import SUBNETS
from tests.functional.paths.routers import C
from tests.unit.paths import routers

RULE = model.Rule(SUBNETS, is_ovn=True)
VPN = "the VPN"
GATEWAYS = {4: "172.24.4.1", 6: "2001:db8:e::1"}
# Each port is named after the place that it leads to.
PORTS = [
    policies.Port(name, ipaddress.ip_network(cidr), name == model.PLAIN)
    for name, cidr in (
        *((model.in_subnet(cidr), cidr) for cidr in SUBNETS),
        (model.PLAIN, "172.24.4.0/22"),
        (model.PLAIN, "2001:db8:e::/64"),
        (VPN, constants.TRANSIT_CIDR),
        (VPN, constants.TRANSIT_CIDR_V6),
    )
]


def routes_of(router):
    routes = [("0.0.0.0/0", GATEWAYS[4]), ("::/0", GATEWAYS[6])]
    for cidr, via in router.routes:
        outside = GATEWAYS[ipaddress.ip_network(cidr).version]
        routes.append((cidr, routers.VMS[C] if via == APPLIANCE else outside))
    for each in filter(None, router.connections):
        for peer in routers.networks(each.peer):
            routes.append((peer, policies.NEXT_HOPS[peer.version]))
    return [policies.Route(ipaddress.ip_network(c), hop) for c, hop in routes]


def port_to(hop):
    address = ipaddress.ip_address(hop)
    return next(port.name for port in PORTS if address in port.network)


def routed(routes, target):
    """Give the ports that routing may choose. Equal routes share traffic."""
    address = ipaddress.ip_address(target)
    ranked = [
        ((port.network.prefixlen, 1), port.name)
        for port in PORTS
        if address in port.network
    ] + [
        ((route.destination.prefixlen, 0), port_to(route.nexthop))
        for route in routes
        if address in route.destination
    ]
    return {name for rank, name in ranked if rank == max(ranked)[0]}


def matches(policy, port, **addresses):
    if re.match(f'outport == "(?!{port}")', policy.match):
        return False
    return all(
        any(
            ipaddress.ip_address(addresses[field]) in network
            for network in routers.networks(listed.split(", "))
        )
        for field, listed in re.findall(r"\.(\w+) == {(.*?)}", policy.match)
    )


def after_policies(wanted, port, source, target):
    found = [p for p in wanted if matches(p, port, src=source, dst=target)]
    best = max(found, key=lambda policy: policy.priority, default=None)
    if best is None or best.action == "allow":
        return {port}
    return set(map(port_to, best.nexthops)) or {model.DROPPED}


def wanted_for(router, ports=PORTS):
    sides = [
        (routers.networks(each.local), routers.networks(each.peer))
        for each in filter(None, router.connections)
    ]
    return policies.wanted(sides, ports, routes_of(router))


class PolicyTest(unittest.TestCase):
    def test_exactly_the_connections_traffic_goes_to_the_vpn(self):
        for router in routers.seeded():
            wanted, routes = wanted_for(router), routes_of(router)
            for source, target in routers.PROBES:
                expected = {
                    VPN if place == model.DROPPED or "peer" in place else place
                    for place in RULE.endings(router, source, target)
                }
                for port in routed(routes, target):
                    self.assertEqual(
                        expected,
                        after_policies(wanted, port, source, target),
                        f"{source} to {target} on {router}",
                    )

    def test_traffic_is_dropped_without_a_link_to_the_vpn(self):
        router = model.Router((model.Connection((C,), ("0.0.0.0/0",)),))
        wanted = wanted_for(router, [p for p in PORTS if p.name != VPN])
        self.assertEqual(
            {model.DROPPED},
            after_policies(wanted, model.PLAIN, routers.VMS[C], "10.9.0.5"),
        )

    def test_router_without_connections_has_no_policy(self):
        self.assertEqual(set(), wanted_for(model.Router(())))
