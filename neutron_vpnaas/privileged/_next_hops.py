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
import socket

import pyroute2

from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _route_tables
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import rules

_PRIORITY = 213
_FIRST_TABLE = 2000

# The address of the next hop and the name of its device, by local subnet.
NextHops = Mapping[_flows.Network, tuple[str, str]]
# Each route as `ip route` spells it, by destination.
_Routes = Mapping[_flows.Network, str]


def set_own(
    pairs: Iterable[_flows.Pair],
    spared: Collection[_flows.Network],
    hops: NextHops,
) -> None:
    """Make these the only pairs that are led to the snat namespace.

    If a local subnet has no next hop, its packets for the peers are dropped.
    """
    peers = collections.defaultdict(list)
    for local, peer in pairs:
        peers[local].append(peer)
    devices = {name for _, name in socket.if_nameindex()}
    hops = {local: hop for local, hop in hops.items() if hop[1] in devices}
    with pyroute2.IPRoute() as route:
        present = {
            rule
            for version in rules.ip_versions()
            for rule in rules.listed(route, version, _PRIORITY.__eq__)
        }
        tables = {rule.source: rule.table for rule in present}
        taken = set(tables.values())
        free = (n for n in itertools.count(_FIRST_TABLE) if n not in taken)
        wanted = {}
        for local, cidrs in peers.items():
            table = tables.get(str(local)) or next(free)
            rule = rules.Rule(
                _PRIORITY, local.version, table, source=str(local)
            )
            own = [each for each in spared if each.version == local.version]
            wanted[rule] = _routes(cidrs, own, hops.get(local))
        stale = present - wanted.keys()
        versions = {rule.ip_version for rule in (*wanted, *stale)}
        listed = {v: _route_tables.listed(v) for v in versions}
        _set_tables(wanted, listed)
        rules.change(route, "add", wanted.keys() - present)
        _set_tables({rule: {} for rule in stale}, listed)
        rules.change(route, "del", stale)


def _routes(
    peers: Iterable[_flows.Network],
    spared: Iterable[_flows.Network],
    hop: tuple[str, str] | None,
) -> _Routes:
    """Give one table's routes. Those that spare a subnet come first."""
    routes = {subnet: f"throw {subnet}" for subnet in spared}
    for cidr in peers:
        routes.setdefault(
            cidr,
            f"{cidr} via {hop[0]} dev {hop[1]} onlink"
            if hop
            else f"blackhole {cidr}",
        )
    return routes


def _set_tables(
    wanted: Mapping[rules.Rule, _Routes],
    listed: Mapping[int, _route_tables.Tables],
) -> None:
    """Write each rule's table, in one batch for each IP version.

    Routes are written in their order, and others are removed widest first.
    """
    batches = collections.defaultdict(list)
    for rule, routes in wanted.items():
        present = listed[rule.ip_version].get(rule.table, {}).keys()
        stale = sorted(present - routes.keys(), key=lambda c: c.prefixlen)
        for command in (
            *(f"replace {each}" for each in routes.values()),
            *(f"flush exact {cidr}" for cidr in stale),
        ):
            line = f"route {command} table {rule.table}"
            batches[rule.ip_version].append(line)
    for version, lines in batches.items():
        namespaces.run("ip", f"-{version}", "-batch", "-", lines=lines)
