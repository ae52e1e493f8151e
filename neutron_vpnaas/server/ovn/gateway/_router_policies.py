"""The OVN router policies that lead a connection's packets to its VPN.

Static routes look only at the destination, and any equal or longer route
beats them. Policies come after routing, and also see the source. Nothing here
has effects.
"""

import collections
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import ipaddress

from neutron_vpnaas import constants
from neutron_vpnaas.model import Network

NEXT_HOPS = {
    4: constants.TRANSIT_NAMESPACE_IP,
    6: constants.TRANSIT_NAMESPACE_IP_V6,
}
# Within each range, a longer prefix has a higher priority.
_OTHER_SOURCES = 20000
_LOCAL_SOURCES = 21000

# A connection's local subnets and its peer CIDRs.
Subnets = tuple[Collection[Network], Collection[Network]]


@dataclasses.dataclass(frozen=True)
class Policy:
    priority: int
    match: str
    action: str
    nexthops: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class Port:
    """One network of a logical router port."""

    name: str
    network: Network
    is_external: bool

    @property
    def is_transit(self) -> bool:
        hop = ipaddress.ip_address(NEXT_HOPS[self.network.version])
        return not self.is_external and hop in self.network


@dataclasses.dataclass(frozen=True)
class Route:
    destination: Network
    nexthop: str


def wanted(
    connections: Iterable[Subnets],
    ports: Sequence[Port],
    routes: Sequence[Route],
) -> set[Policy]:
    """Disabled connections count too: the VPN namespace drops for them."""
    policies: set[Policy] = set()
    connections = list(connections)
    for version in NEXT_HOPS:
        these = [
            (_of_version(local, version), _of_version(peer, version))
            for local, peer in connections
        ]
        peers = {cidr for _, peer in these for cidr in peer}
        inside = [
            port
            for port in ports
            if port.network.version == version and not port.is_external
        ]
        transit = next((port for port in inside if port.is_transit), None)
        own = [port for port in inside if port is not transit]
        policies.update(_to_the_vpn(these, has_link=transit is not None))
        policies.update(_between_own_subnets(own, peers))
        if transit:
            policies.update(_past_the_vpn(transit, own, peers, routes))
    return policies


def _to_the_vpn(
    connections: Iterable[Subnets], has_link: bool
) -> Iterator[Policy]:
    for local, peer in connections:
        by_length = collections.defaultdict(list)
        for cidr in peer if local else ():
            by_length[cidr.prefixlen].append(cidr)
        for length, cidrs in by_length.items():
            priority = _LOCAL_SOURCES + 2 * length
            match = f"{_match('src', local)} && {_match('dst', cidrs)}"
            if has_link:
                hop = NEXT_HOPS[cidrs[0].version]
                yield Policy(priority, match, "reroute", (hop,))
            else:
                # OVN would ignore a policy whose next hop it cannot reach.
                yield Policy(priority, match, "drop")


def _between_own_subnets(
    own: Iterable[Port], peers: Collection[Network]
) -> Iterator[Policy]:
    """An own subnet beats a peer CIDR that is as wide or wider."""
    for port in own:
        if any(_holds(peer, port.network) for peer in peers):
            # Naming the port voids the policy when the subnet is detached.
            yield Policy(
                _LOCAL_SOURCES + 2 * port.network.prefixlen + 1,
                f"{_leaves_by(port)} && {_match('dst', [port.network])}",
                "allow",
            )


def _past_the_vpn(
    transit: Port,
    own: Sequence[Port],
    peers: Iterable[Network],
    routes: Sequence[Route],
) -> Iterator[Policy]:
    """Undo the VPN's static routes for the sources that are in no connection.

    Each takes the route that would have won without them.
    """
    others = [r for r in routes if r.nexthop not in NEXT_HOPS.values()]
    groups = collections.defaultdict(list)
    for peer in peers:
        holding = [r for r in others if _holds(r.destination, peer)]
        longest = max((r.destination.prefixlen for r in holding), default=0)
        hops = {
            r.nexthop for r in holding if r.destination.prefixlen == longest
        }
        is_own = any(
            _holds(port.network, peer) and port.network.prefixlen >= longest
            for port in own
        )
        # No next hop can stand for a subnet that the router is attached to.
        hops = set() if is_own else hops
        groups[peer.prefixlen, tuple(sorted(hops))].append(peer)
    for (length, nexthops), cidrs in groups.items():
        yield Policy(
            _OTHER_SOURCES + length,
            f"{_leaves_by(transit)} && {_match('dst', cidrs)}",
            "reroute" if nexthops else "drop",
            nexthops,
        )


def _of_version(networks: Iterable[Network], version: int) -> list[Network]:
    return [network for network in networks if network.version == version]


def _holds(outer: Network, inner: Network) -> bool:
    return (
        outer.version == inner.version
        and outer.prefixlen <= inner.prefixlen
        and inner.network_address in outer
    )


def _match(field: str, networks: Collection[Network]) -> str:
    version = next(iter(networks)).version
    listed = ", ".join(sorted(map(str, networks)))
    return f"ip{version}.{field} == {{{listed}}}"


def _leaves_by(port: Port) -> str:
    return f'outport == "{port.name}"'
