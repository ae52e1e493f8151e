"""Which addresses of a connection its SAs carry. A peer may narrow an SA."""

import collections
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
from typing import Protocol

from neutron_vpnaas.model.connection import Network
from neutron_vpnaas.model.connection import Pair


class Selectors(Protocol):
    """The traffic selectors of one SA."""

    @property
    def local(self) -> tuple[Network, ...]: ...

    @property
    def peer(self) -> tuple[Network, ...]: ...

    @property
    def has_ports(self) -> bool:
        """Say whether they name a protocol or a port."""


@dataclasses.dataclass(frozen=True)
class Shortfall:
    # The pairs that have no SA at all.
    absent: Sequence[Pair] = ()
    # For each pair that has an SA, the parts of it that are not carried.
    narrowed: Mapping[Pair, Sequence[Pair]] = dataclasses.field(
        default_factory=dict
    )

    @property
    def parts(self) -> list[Pair]:
        return [part for each in self.narrowed.values() for part in each]

    @property
    def missing(self) -> list[Pair]:
        return [*self.parts, *self.absent]


@dataclasses.dataclass(frozen=True)
class Sides:
    """The selectors of a connection, as if one SA had them all."""

    local: tuple[Network, ...]
    peer: tuple[Network, ...]
    has_ports: bool = False


def overlaps(sa: Selectors, pairs: Iterable[Pair]) -> bool:
    return any(
        any(map(local.overlaps, sa.local)) and any(map(peer.overlaps, sa.peer))
        for local, peer in pairs
    )


def touch(one: Selectors, other: Selectors) -> bool:
    """Say whether some packet fits both."""
    return all(
        any(own.overlaps(theirs) for own in first for theirs in second)
        for first, second in ((one.local, other.local), (one.peer, other.peer))
    )


def narrowed(shortfalls: Mapping[str, Shortfall]) -> dict[str, list[Pair]]:
    """Give the missing parts of the connections that have narrowed pairs."""
    return {k: v.parts for k, v in shortfalls.items() if v.narrowed}


class Coverage:
    """Compares one connection's subnet pairs with the selectors of SAs."""

    def __init__(
        self, local: Sequence[Network], peer: Sequence[Network]
    ) -> None:
        self._local, self._peer = _Side(local), _Side(peer)
        self._last: tuple[Sequence[Selectors], Shortfall] | None = None

    def shortfall(self, sas: Sequence[Selectors]) -> Shortfall:
        if self._last is None or self._last[0] != sas:
            self._last = sas, self._compare(sas)
        return self._last[1]

    def _compare(self, sas: Sequence[Selectors]) -> Shortfall:
        whole: list[set[int]] = [set() for _ in self._local.networks]
        # By row and column, the SAs that carry a part of that pair.
        partial = collections.defaultdict(list)
        for sa in sas:
            rows, whole_rows = self._local.find(sa.local)
            columns, whole_columns = self._peer.find(sa.peer)
            for row in rows:
                rest = columns
                if row in whole_rows and not sa.has_ports:
                    whole[row] |= whole_columns
                    rest = columns - whole_columns
                for column in rest:
                    partial[row, column].append(sa)
        absent, narrowed = [], {}
        for row, local in enumerate(self._local.networks):
            for column, peer in enumerate(self._peer.networks):
                if column in whole[row]:
                    continue
                pair = local, peer
                if (row, column) not in partial:
                    absent.append(pair)
                elif parts := list(_outside(pair, partial[row, column])):
                    narrowed[pair] = parts
        return Shortfall(absent, narrowed)


def _outside(pair: Pair, sas: Iterable[Selectors]) -> Iterator[Pair]:
    """Give the parts of the pair that no SA carries, by halving it."""
    local, peer = pair
    touching = [sa for sa in sas if not sa.has_ports and overlaps(sa, [pair])]
    if not touching:
        yield pair
        return
    widest = [sa for sa in touching if _holds(sa.peer, peer)]
    if any(_holds(sa.local, local) for sa in widest):
        return
    if len(widest) < len(touching):
        halves = [(local, half) for half in peer.subnets()]
    else:
        halves = [(half, peer) for half in local.subnets()]
    for half_pair in halves:
        yield from _outside(half_pair, touching)


def _holds(selectors: Iterable[Network], network: Network) -> bool:
    return any(
        each.prefixlen <= network.prefixlen and each.overlaps(network)
        for each in selectors
    )


class _Side:
    """The networks of one end, indexed by the selectors that overlap them."""

    def __init__(self, networks: Sequence[Network]) -> None:
        self.networks = networks
        self._spans = list(map(_span, networks))
        # The far end chooses the selectors, so the cache has a limit.
        self._find = functools.lru_cache(2 * len(networks))(self._search)

    def find(self, selectors: Sequence[Network]) -> tuple[set[int], set[int]]:
        """Give the positions of those overlapped, and of those held whole."""
        overlapped: set[int] = set()
        held: set[int] = set()
        for selector in selectors:
            for position, is_held in self._find(selector):
                overlapped.add(position)
                if is_held:
                    held.add(position)
        return overlapped, held

    def _search(self, selector: Network) -> list[tuple[int, bool]]:
        first, last = _span(selector)
        return [
            (position, first <= start and end <= last)
            for position, (start, end) in enumerate(self._spans)
            if start <= last and first <= end
        ]


def _span(network: Network) -> tuple[tuple[int, int], tuple[int, int]]:
    ends = network.network_address, network.broadcast_address
    first, last = ((network.version, int(end)) for end in ends)
    return first, last
