"""The leak filter, which keeps tunnel traffic from being forwarded in clear.

It needs no daemon, so it also holds while one restarts. It is made of
netfilter rules, because Libreswan flushes the kernel's IPsec policies when it
starts and stops. All of this runs inside the namespace.

`nested` has a row for each pair whose peer CIDR lies inside that of another
connection: the local subnet, the peer CIDR, the shortest prefix that a route
of its own SA can have, and the peers that may get its packets. An empty list
of peers admits any SA, and None drops the packets. `constants.REVOKED` drops
them in both directions, for a pair that only an old SA still has.

Each pair of a route-based connection has a row too, with `constants.ROUTED`.
"""

from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Sequence
from collections.abc import Set
import ipaddress
from typing import Any
from typing import NamedTuple

from neutron_vpnaas.privileged import _conntrack
from neutron_vpnaas.privileged import _filter_chains
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _next_hops
from neutron_vpnaas.privileged import _policy_routing
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import netfilter
from neutron_vpnaas.privileged import rules
from neutron_vpnaas.privileged import xfrm

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# This table has a route to each peer CIDR, in case the router has no other.
FALLBACK_TABLE = 221


class Flow(NamedTuple):
    local: Network
    peer: Network
    tcp_segment: int


def read_flows(rows: Iterable[Sequence[Any]]) -> list[Flow]:
    return [
        Flow(_flows.network(local), _flows.network(peer), int(size))
        for local, peer, size in rows
    ]


def write_on_transit(
    flows: Sequence[Flow],
    outer: str,
    userspace_esp: bool,
    nested: Iterable[Sequence[Any]] = (),
    gateway_addresses: Collection[str] = (),
) -> None:
    """Write the filter of an OVN router's VPN namespace.

    It drops all that would cross the outer device in clear. That also covers
    the packets of connections that the agent has not fetched yet.
    """
    treatments = _flows.treatments(flows, nested)
    spared = _flows.spared(treatments, ())
    position = _filter_chains.on_transit(outer, userspace_esp)
    _set_chains(position, treatments, spared)
    if userspace_esp:
        _route_to_charon(treatments, spared, gateway_addresses)
    else:
        rules.set_own(())
        _policy_routing.clear()
    # Decrypted packets come from subnets that have no route of their own, so
    # the reverse-path filter would drop them.
    namespaces.set_sysctl(f"ipv4/conf/{outer}/rp_filter", 0)


def write_on_gateway(
    flows: Sequence[Flow],
    own_subnets: Set[Network],
    outer: str,
    userspace_esp: bool,
    nested: Iterable[Sequence[Any]] = (),
    gateway_addresses: Collection[str] = (),
) -> list[Flow]:
    """Write the filter of the namespace that has an L3 router's gateway.

    It covers only these flows. Return those that may be new to it.
    """
    treatments = _flows.treatments(flows, nested)
    spared = _flows.spared(treatments, own_subnets)
    position = _filter_chains.on_gateway(outer, userspace_esp)
    changed = _set_chains(position, treatments, spared)
    if userspace_esp:
        _route_to_charon(treatments, spared, gateway_addresses)
        xfrm.spare_subnets(())
    else:
        rules.set_own(
            {
                rules.Rule(rules.LAST_RESORT, f.peer.version, FALLBACK_TABLE)
                for f in flows
            }
        )
        _policy_routing.clear()
        xfrm.spare_subnets(list(map(str, spared)))
    return [flow for flow in flows if flow.local.version in changed]


def write_on_distributed_router(
    flows: Sequence[Flow],
    own_subnets: Set[Network],
    next_hops: _next_hops.NextHops,
) -> None:
    """Send these flows to the snat namespace, and nowhere else."""
    treatments = {(f.local, f.peer): _flows.Treatment() for f in flows}
    spared = _flows.spared(treatments, own_subnets)
    position = _filter_chains.on_distributed_router()
    _set_chains(position, treatments, spared)
    _next_hops.set_own(treatments, spared, next_hops)


def remove() -> None:
    """Remove the filter, with its routing rules and IPsec policies."""
    for version in rules.ip_versions():
        netfilter.set_own(version, ())
    xfrm.set_bypasses(())
    rules.set_own(())
    _policy_routing.clear()
    _next_hops.set_own((), (), {})


def _set_chains(
    position: _filter_chains.Position,
    treatments: _policy_routing.Treatments,
    spared: Sequence[Network],
) -> set[int]:
    """Write the chains, and return the IP versions that got new rules."""
    changed = set()
    for version in rules.ip_versions():
        chains = _filter_chains.build(version, position, treatments, spared)
        first = chains.pop(_filter_chains.CHAIN)
        if netfilter.set_own(version, first, chains):
            changed.add(version)
            if version == 4 and position.has_nat:
                _conntrack.forget_translated(treatments)
    return changed


def _route_to_charon(
    treatments: _policy_routing.Treatments,
    spared: Sequence[Network],
    gateway_addresses: Collection[str],
) -> None:
    by_policy = {k: v for k, v in treatments.items() if not v.is_routed}
    _policy_routing.set_for_userspace_esp(by_policy, spared, gateway_addresses)
    versions = {local.version for local, _ in treatments}
    rules.set_own(list(map(_policy_routing.decrypted_rule, versions)))
