"""Seeded routers of the packet-path test, as the agent's values."""

import ipaddress

from neutron_vpnaas import model as values
from neutron_vpnaas.agent import protocols
from tests.functional.paths import model
from tests.functional.paths import routers
from tests.unit.agent import fakes

VMS = {cidr: str(ipaddress.ip_network(cidr)[5]) for cidr in routers.SUBNETS}
PROBES = [
    (VMS[subnet], target)
    for subnet in routers.SOURCES
    for target in (*routers.TARGETS, *VMS.values())
    if (":" in target) == (":" in subnet) and target != VMS[subnet]
]


def seeded():
    for seed in range(3):
        for router, _ in routers.sequence(seed, random_rounds=25):
            yield router


def networks(cidrs):
    return tuple(map(ipaddress.ip_network, cidrs))


def peer_address(number):
    return f"192.0.2.{100 + number}"


def as_fetched(router):
    connections, withheld = [], []
    for number, each in enumerate(router.connections):
        if each and each.state == model.UNREADABLE:
            sides = networks(each.local), networks(each.peer)
            withheld.append(values.Withheld(str(number), True, *sides))
        elif each:
            connections.append(
                fakes.connection(
                    str(number),
                    enabled=each.state != model.DISABLED,
                    local=fakes.end("192.0.2.1", *each.local),
                    peer=fakes.end(peer_address(number), *each.peer),
                )
            )
    services = fakes.router("r", *connections).services
    return values.Router("r", services, withheld=tuple(withheld))


def outcome(router):
    return protocols.Outcome(frozenset(str(n) for n, _ in _up(router)))


def chosen_sa(router, source, target):
    """Give the number of the connection whose SA a daemon would choose."""
    source, target = map(ipaddress.ip_address, (source, target))
    matching = [
        (peer.prefixlen, number)
        for number, each in _up(router)
        if any(source in local for local in networks(each.local))
        for peer in _negotiated(each)
        if target in peer
    ]
    return max(matching)[1] if matching else None


def tunnel_routes(router):
    return [peer for _, each in _up(router) for peer in _negotiated(each)]


def _up(router):
    return [
        (number, each)
        for number, each in enumerate(router.connections)
        if each and each.state == model.UP
    ]


def _negotiated(connection):
    """charon leaves out a CIDR that lies in another of the connection's."""
    peers = networks(connection.peer)
    return [
        peer
        for peer in peers
        if not any(peer != other and peer.subnet_of(other) for other in peers)
    ]
