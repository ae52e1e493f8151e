"""The routing tables of route-based connections. Nothing here has effects.

A connection's own table has its routes, all within its peer CIDRs. In a second
table, each peer CIDR is unreachable. So a few routing rules serve any number
of peer CIDRs.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterator

from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _route_tables
from neutron_vpnaas.privileged import _routed_layout

_Tables = _route_tables.Tables
# The connections' own tables have the numbers from this one to its double.
# Neutron and the IKE daemons number theirs far below.
FIRST_TABLE = 1 << 28


def unreachable(connection: _routed_layout.Connection) -> int:
    return connection["table"] + FIRST_TABLE


def stages(
    ip_version: int, layout: _routed_layout.Layout, present: _Tables
) -> tuple[_Tables, _Tables]:
    """Give the tables for the time in which the rules change, and for after.

    The first has only the destinations that both the old and the new rules
    are meant for, so that neither can take another connection's packets.
    """
    during: _Tables = {n: {} for n in present if n // FIRST_TABLE == 2}
    after = dict(during)
    for connection in layout["connections"]:
        if connection["ip_version"] != ip_version:
            continue
        peers = set(map(_flows.network, connection["peer"]))
        own, second = connection["table"], unreachable(connection)
        routes = present.get(own, {})
        if connection["has_bgp"] or not routes:
            kept = filter(within(peers), routes)
            during[own] = after[own] = {cidr: routes[cidr] for cidr in kept}
        else:
            device = next(iter(routes.values()))
            during[own] = dict.fromkeys(_shared(routes, peers), device)
            after[own] = dict.fromkeys(peers, device)
        earlier = present.get(second) or peers
        during[second] = dict.fromkeys(_shared(earlier, peers))
        after[second] = dict.fromkeys(peers)
    return during, after


def commands(present: _Tables, wanted: _Tables) -> Iterator[str]:
    """Give the lines for `ip -batch`, which add before they delete."""
    for table, routes in wanted.items():
        for cidr in routes.keys() - present.get(table, {}).keys():
            device = routes[cidr]
            route = f"{cidr} dev {device}" if device else f"unreachable {cidr}"
            yield f"route replace {route} table {table}"
    # A connection's own table is emptied before its second one.
    for table, routes in sorted(wanted.items()):
        for cidr in present.get(table, {}).keys() - routes.keys():
            yield f"route flush exact {cidr} table {table}"


def within(
    networks: Collection[_flows.Network], shortest: int = 0
) -> Callable[[_flows.Network], bool]:
    """Give a test of whether one of these holds a network.

    Those with a prefix below `shortest` do not count.
    """
    lengths = {n.prefixlen for n in networks if n.prefixlen >= shortest}
    return lambda network: any(
        network.supernet(new_prefix=length) in networks
        for length in lengths
        if length <= network.prefixlen
    )


def _shared(
    first: Collection[_flows.Network], second: Collection[_flows.Network]
) -> list[_flows.Network]:
    """Give networks that have just the addresses which are in both."""
    return [*filter(within(first), second), *filter(within(second), first)]
