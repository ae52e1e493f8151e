"""Leading a distributed router's VPN traffic to its snat namespace.

Each local subnet gets one routing rule, and a table of its peer CIDRs. The
rules come before Neutron's static routes and floating IPs. They are plain
lookups, since the L3 agent fails when it lists a rule that jumps. All of this
runs inside the qrouter namespace.
"""

import collections
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
import itertools
import json
import socket

import pyroute2

from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import rules

_PRIORITY = 213
_FIRST_TABLE = 2000

# The address of the next hop and the name of its device, by local subnet.
NextHops = Mapping[_flows.Network, tuple[str, str]]


def set_own(
    pairs: Iterable[_flows.Pair],
    spared: Collection[_flows.Network],
    hops: NextHops,
) -> None:
    """A subnet without a next hop has its packets for the peers dropped."""
    peers = collections.defaultdict(list)
    for local, peer in pairs:
        peers[local].append(peer)
    devices = {name for _, name in socket.if_nameindex()}
    with pyroute2.IPRoute() as route:
        present = {
            rule
            for version in rules.ip_versions()
            for rule in rules.listed(route, version, _PRIORITY.__eq__)
        }
        tables = {rule.source: rule.table for rule in present}
        taken = set(tables.values())
        free = (n for n in itertools.count(_FIRST_TABLE) if n not in taken)
        wanted = set()
        for local, cidrs in peers.items():
            table = tables.get(str(local)) or next(free)
            hop = hops.get(local)
            routes = {
                subnet: f"throw {subnet}"
                for subnet in spared
                if subnet.version == local.version
            }
            for cidr in cidrs:
                routes.setdefault(
                    cidr,
                    f"{cidr} via {hop[0]} dev {hop[1]} onlink"
                    if hop and hop[1] in devices
                    else f"blackhole {cidr}",
                )
            _set_table(local.version, table, routes)
            wanted.add(
                rules.Rule(_PRIORITY, local.version, table, source=str(local))
            )
        rules.change(route, "add", wanted - present)
        for rule in present - wanted:
            _set_table(rule.ip_version, rule.table, {})
            rules.change(route, "del", [rule])


def _set_table(
    ip_version: int, table: int, routes: Mapping[_flows.Network, str]
) -> None:
    """Write the routes in their order, and remove others widest first."""
    ip = ("ip", f"-{ip_version}")
    anywhere = "0.0.0.0/0" if ip_version == 4 else "::/0"
    # Listing one table fails if it has never had a route.
    listing = namespaces.run(*ip, "-json", "route", "show", "table", "all")
    present = {
        _flows.network(each["dst"].replace("default", anywhere))
        for each in json.loads(listing)
        if each.get("table") == str(table)
    }
    stale = sorted(present - routes.keys(), key=lambda cidr: cidr.prefixlen)
    lines = [f"route replace {each} table {table}" for each in routes.values()]
    lines += [f"route flush exact {cidr} table {table}" for cidr in stale]
    if lines:
        namespaces.run(*ip, "-batch", "-", lines=lines)
