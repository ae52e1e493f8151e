"""The traffic that a router's connections claim. Nothing here has effects."""

import collections
from collections.abc import Hashable
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
import ipaddress
from typing import Any
from typing import TypeVar

from neutron_vpnaas import constants

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
# A local subnet and a peer CIDR.
Pair = tuple[Network, Network]

T = TypeVar("T", bound=Hashable)

# Neighbour discovery uses these, so ::/0 must not take them into a tunnel.
_ON_LINK = frozenset(map(ipaddress.ip_network, ("fe80::/10", "ff00::/8")))

network = functools.lru_cache(maxsize=4096)(ipaddress.ip_network)


@dataclasses.dataclass(frozen=True)
class Treatment:
    """What the leak filter does with the packets of one pair."""

    # The largest TCP segment, or 0 to leave segments as they are.
    tcp_segment: int = 0
    # A route into the tunnel counts only if its prefix is at least this long.
    shortest_route: int = 0
    # The peers whose SAs may carry the packets. With none, any SA may.
    peers: tuple[str, ...] = ()
    is_blocked: bool = False
    # Whether the packets that come from a tunnel are dropped too.
    is_revoked: bool = False
    # Whether a route, and no IPsec policy, leads the packets into a tunnel.
    is_routed: bool = False


def treatments(
    flows: Iterable[tuple[Network, Network, int]],
    nested: Iterable[Sequence[Any]],
) -> dict[Pair, Treatment]:
    """Combine each pair's segment size with its row in `nested`, if any."""
    found: dict[Pair, Treatment] = {}
    # The order lets a pair's smallest size other than 0 overwrite the others.
    for local, peer, size in sorted(flows, key=lambda f: (f[2] > 0, -f[2])):
        found[local, peer] = Treatment(size)
    for local_cidr, peer_cidr, shortest_route, peers in nested:
        pair = network(local_cidr), network(peer_cidr)
        if peers == constants.REVOKED:
            found[pair] = Treatment(is_blocked=True, is_revoked=True)
            continue
        known = found.get(pair, Treatment())
        if peers == constants.ROUTED:
            found[pair] = dataclasses.replace(known, is_routed=True)
            continue
        found[pair] = dataclasses.replace(
            known,
            shortest_route=shortest_route,
            peers=tuple(peers or ()),
            is_blocked=peers is None,
        )
    return found


def grouped(
    values: Mapping[Pair, T],
) -> list[tuple[T, list[Network], list[Network]]]:
    """Group the pairs as a value, local subnets and peer CIDRs.

    Each pair of a group's two lists has the group's value. So the rules for a
    group grow with the sum of the lists, and not with their product.
    """
    sources = collections.defaultdict(set)
    for (local, peer), value in values.items():
        sources[value, peer].add(local)
    targets = collections.defaultdict(list)
    for (value, peer), subnets in sources.items():
        targets[value, frozenset(subnets)].append(peer)
    groups = [
        (value, sorted(subnets, key=str), sorted(peers, key=str))
        for (value, subnets), peers in targets.items()
    ]
    return sorted(groups, key=lambda group: (str(group[1][0]), str(group[2])))


def spared(
    pairs: Iterable[Pair], own_subnets: Iterable[Network]
) -> list[Network]:
    """Give the router's own networks that a peer CIDR would take away.

    As in routing, the longer prefix wins, and an own subnet wins a tie.
    """
    subnets, peers = set(own_subnets) | _ON_LINK, set()
    for local, peer in pairs:
        subnets.add(local)
        peers.add(peer)
    found = []
    for subnet in subnets:
        touching = [
            peer
            for peer in peers
            if peer.version == subnet.version and peer.overlaps(subnet)
        ]
        inside = [p for p in touching if p.prefixlen > subnet.prefixlen]
        if len(inside) < len(touching):
            found += _without(subnet, inside)
    return sorted(set(found), key=str)


def _without(subnet: Network, holes: Iterable[Any]) -> list[Network]:
    parts: list[Any] = [subnet]
    for hole in holes:
        parts = [
            rest
            for part in parts
            if not part.subnet_of(hole)
            for rest in (
                part.address_exclude(hole) if hole.subnet_of(part) else [part]
            )
        ]
    return parts
