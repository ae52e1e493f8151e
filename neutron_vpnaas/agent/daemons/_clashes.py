"""Finding SAs that get in each other's way. Nothing here has effects."""

import collections
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
import itertools
import math

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.model.reasons import Cause

# A cause, and a sentence with what was seen of it.
Finding = tuple[Cause, str]
Connections = Sequence[model.SiteConnection]

# An SA counts as displaced if it goes this soon after another has come.
SOON = 3.0
# strongSwan waits ten seconds before it closes the older of two IKE SAs.
_SOON_FOR_IKE = 13.0
# Attempts are at most 30 s apart, so a clash that lasts is seen again by then.
REMEMBERED_FOR = 45.0
# This many short-lived SAs in a row for the same subnets are no coincidence.
_MOST_SHORT_LIVES = 3
# A peer that keeps one SA has few at any time, so looking further is a waste.
_MOST_RIVALS = 8


@dataclasses.dataclass
class _Sa:
    child: _backend.Child
    connection: model.SiteConnection
    since: float
    # How many of its predecessors in a row were short-lived.
    short_lives: int = 0
    # When its arrival last cost another SA its life.
    won_at: float = -math.inf

    @property
    def subnets(self) -> object:
        return self.connection.id, self.child.local, self.child.peer


@dataclasses.dataclass(frozen=True)
class _Clash:
    time: float
    one: model.SiteConnection
    other: model.SiteConnection


class Displacements:
    """Notices a peer that closes one SA whenever we set up another.

    Once may be chance, as when its subnets are being edited. So it takes an SA
    that has displaced another, and is then displaced itself.
    """

    def __init__(self) -> None:
        self._children: _backend.Children = {}
        self._sas: dict[str, _Sa] = {}
        # By the ids of the two connections, which may be one.
        self._clashes: dict[frozenset[str], _Clash] = {}

    def step(
        self,
        connections: Connections,
        children: _backend.Children,
        whole: Collection[str],
        now: float,
    ) -> dict[str, Finding]:
        if children != self._children:
            self._children = children
            self._compare(connections, now)
        self._clashes = {
            ids: clash
            for ids, clash in self._clashes.items()
            if now < clash.time + REMEMBERED_FOR
            and clash.one in connections
            and clash.other in connections
            and (
                now < clash.time + _soon(clash.one, clash.other)
                or ids.difference(whole)
            )
        }
        return {
            one.id: _name_clash(one, other)
            for clash in self._clashes.values()
            for one, other in itertools.permutations((clash.one, clash.other))
        }

    def _compare(self, connections: Connections, now: float) -> None:
        earlier = self._sas
        self._sas = {
            child.unique_id: earlier.get(child.unique_id)
            or _Sa(child, each, now)
            for each in connections
            for child in self._children.get(each.id, ())
        }
        gone = [sa for id_, sa in earlier.items() if id_ not in self._sas]
        heirs = {sa.subnets: sa for sa in self._sas.values()} if gone else {}
        for sa in gone:
            if heir := heirs.get(sa.subnets):
                self._note_succession(sa, heir, now)
            else:
                self._note_loss(sa, now)

    def _note_succession(self, sa: _Sa, heir: _Sa, now: float) -> None:
        """pluto sets a closed SA up again before we can miss it."""
        heir.won_at = sa.won_at
        heir.short_lives = sa.short_lives + 1 if now < sa.since + SOON else 0
        if heir.short_lives >= _MOST_SHORT_LIVES and (
            rivals := self._rivals(sa)
        ):
            self._note_clash(sa, rivals[0], now)

    def _note_loss(self, sa: _Sa, now: float) -> None:
        for rival in self._rivals(sa):
            is_new = now < rival.since + _soon(sa.connection, rival.connection)
            if is_new:
                rival.won_at = now
                if now < sa.won_at + REMEMBERED_FOR:
                    self._note_clash(sa, rival, now)

    def _rivals(self, sa: _Sa) -> list[_Sa]:
        """Give a few of the SAs that the same peer has for other subnets."""
        rivals = (
            each
            for each in self._sas.values()
            if _peer(each.connection) == _peer(sa.connection)
            and each.subnets != sa.subnets
        )
        return list(itertools.islice(rivals, _MOST_RIVALS))

    def _note_clash(self, sa: _Sa, rival: _Sa, now: float) -> None:
        one, other = sa.connection, rival.connection
        self._clashes[frozenset((one.id, other.id))] = _Clash(now, one, other)


def _soon(one: model.SiteConnection, other: model.SiteConnection) -> float:
    return SOON if one.may_share_ike_sa(other) else _SOON_FOR_IKE


def _peer(connection: model.SiteConnection) -> object:
    peer = connection.tunnel.peer
    return peer.identity if peer.is_dynamic else peer.address


def _name_clash(
    one: model.SiteConnection, other: model.SiteConnection
) -> Finding:
    cause = (
        Cause.ONE_SA if one.may_share_ike_sa(other) else Cause.SECOND_IKE_SA
    )
    return cause, "" if one.id == other.id else _naming(other)


def _naming(other: model.SiteConnection) -> str:
    return f"The other connection is {other.id}."


def refused_ike_sas(
    connections: Connections, up: Collection[str], causes: Mapping[str, Cause]
) -> Iterator[tuple[str, Finding]]:
    """Find the connections to which a peer refuses a second IKE SA.

    Each has the address, key and identities of a connection that is up.
    """
    working = {
        (c.tunnels, c.credentials): c for c in connections if c.id in up
    }
    for each in connections:
        other = working.get((each.tunnels, each.credentials))
        if not other or each.may_share_ike_sa(other):
            continue
        if (cause := causes.get(each.id)) is Cause.KEY_OR_IDENTITY:
            yield each.id, (Cause.SECOND_IKE_SA, _naming(other))
        elif cause in (Cause.SILENCE, Cause.LATE_SILENCE):
            hint = (
                f"It does answer connection {other.id}. If it keeps only one "
                "IKE SA, give both the same IKE policy."
            )
            yield each.id, (cause, hint)


def shadowed(
    connections: Connections, children: _backend.Children
) -> Iterator[tuple[str, Finding]]:
    """Find the connections whose packets take a newer SA to another peer."""
    by_cidr = collections.defaultdict(list)
    sas_of = functools.cache(lambda id_: _Newest(children.get(id_, ())))
    for connection in (each for each in connections if not each.interface_id):
        for cidr in connection.selectors[1]:
            by_cidr[cidr].append(connection)
    for cidr, claimants in by_cidr.items():
        for one, other in itertools.permutations(claimants, 2):
            if one.tunnel.peer == other.tunnel.peer:
                continue
            for local in set(one.selectors[0]) & set(other.selectors[0]):
                ours, theirs = (
                    sas_of(each.id).carrying(local, cidr)
                    for each in (one, other)
                )
                if ours < theirs:
                    yield one.id, (Cause.SAME_SUBNETS, _naming(other))


class _Newest:
    """The newest of a connection's SAs for each pair of selectors."""

    def __init__(self, children: Sequence[_backend.Child]) -> None:
        self._numbers = {
            pair: int(child.unique_id)
            for child in sorted(children, key=lambda c: int(c.unique_id))
            for pair in itertools.product(child.local, child.peer)
        }
        self._lengths = {(a.prefixlen, b.prefixlen) for a, b in self._numbers}

    def carrying(self, local: model.Network, peer: model.Network) -> int:
        """Give the SA's number, or -1."""
        wider = (
            (local.supernet(new_prefix=near), peer.supernet(new_prefix=far))
            for near, far in self._lengths
            if near <= local.prefixlen and far <= peer.prefixlen
        )
        return max((self._numbers.get(pair, -1) for pair in wider), default=-1)
