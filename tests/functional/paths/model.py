"""Where a packet must end, by the rule of docs/security.rst.

This shares no code with the product.
"""

import dataclasses
import ipaddress
import itertools

DROPPED, PLAIN = "dropped", "in clear outside"

UP, WRONG_KEY, DISABLED, UNREADABLE = "up", "wrong key", "disabled", "broken"


@dataclasses.dataclass(frozen=True)
class Connection:
    local: tuple[str, ...]
    peer: tuple[str, ...]
    state: str = UP
    is_route_based: bool = False
    # With BGP, these are the prefixes that its far end announces.
    announced: tuple[str, ...] | None = None

    def carries(self, target):
        """Say whether it has a way to an address in its peer CIDRs."""
        if self.state != UP or self.announced is None:
            return self.state == UP
        return any(
            _length(prefix, target) >= _length(cidr, target) >= 0
            for prefix in self.announced
            for cidr in self.peer
        )


@dataclasses.dataclass(frozen=True)
class Router:
    # Each has a far end of its own. None stands for no connection.
    connections: tuple[Connection | None, ...]
    # The destination of each static route, and where its next hop is.
    routes: frozenset[tuple[str, str]] = frozenset()
    # The subnets whose VM has a floating IP. No path depends on it.
    floating_ips: frozenset[str] = frozenset()


def at_peer(number):
    return f"at peer {number}"


def in_subnet(cidr):
    return f"in subnet {cidr}"


def _length(cidr, address):
    """Give the CIDR's prefix length if it holds the address, or else -1."""
    network = ipaddress.ip_network(cidr)
    return (
        network.prefixlen if ipaddress.ip_address(address) in network else -1
    )


class Rule:
    def __init__(self, subnets, is_ovn):
        self._subnets = subnets
        self._is_ovn = is_ovn

    def endings(self, router, source, target):
        """Give the places at which the packet may end. It must reach one."""
        claims = [
            (max(_length(cidr, target) for cidr in each.peer), number)
            for number, each in enumerate(router.connections)
            if each
            and (each.state != DISABLED or self._is_ovn)
            and any(_length(cidr, source) >= 0 for cidr in each.local)
        ]
        longest = max((length for length, _ in claims), default=-1)
        own, subnet = max((_length(s, target), s) for s in self._subnets)
        if own >= max(longest, 0):
            return {in_subnet(subnet)}
        if longest < 0:
            routes = [(_length(to, target), via) for to, via in router.routes]
            return {max([(0, PLAIN), *routes])[1]}
        carriers = [
            number
            for length, number in claims
            if length == longest and router.connections[number].carries(target)
        ]
        endings = set(map(at_peer, carriers)) or {DROPPED}
        for number in carriers:
            if router.connections[number].is_route_based:
                continue
            # strongSwan negotiates only the widest of a connection's nested
            # CIDRs. If another connection beats that, the packet is dropped.
            lengths = (
                _length(c, target) for c in router.connections[number].peer
            )
            widest = min(length for length in lengths if length >= 0)
            if any(n != number and widest <= ln < longest for ln, n in claims):
                endings.add(DROPPED)
        return endings

    def endings_between(self, before, after, source, target, old_routes=()):
        """Give those of every router on the way, as requests run at once.

        `old_routes` has earlier sets of routes. Tunnels hide a route, so a
        slow L3 agent can be several sets behind without being noticed.
        """
        choices = [
            {
                old,
                new,
                *([_as_up(new)] if new and new.state == UNREADABLE else ()),
            }
            for old, new in zip(
                before.connections, after.connections, strict=True
            )
        ]
        endings = {DROPPED}
        for connections in itertools.product(*choices):
            for routes in (
                before.routes,
                after.routes,
                before.routes & after.routes,
                *old_routes,
            ):
                router = Router(connections, routes)
                endings |= self.endings(router, source, target)
        return endings


def _as_up(connection):
    """The API takes no unreadable connection, so it is damaged afterwards."""
    return dataclasses.replace(connection, state=UP)
