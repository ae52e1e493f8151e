"""Which connections use each SA, and which SAs must end.

A connection uses the SAs that have its names, and those with the same settings
and subnets that a twin or an earlier edit has left. An old SA is one whose
settings have been edited since. It stays until it has successors or its time
is over, unless the edit has changed the key, an address or an identity, or has
asked for ML-KEM. Nothing here has effects on the daemon.
"""

import collections
from collections.abc import Collection
from collections.abc import Sequence
from collections.abc import Set
import dataclasses
import itertools
import math

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _record
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.model import _coverage

Rendered = strongswan_config.Rendered
ChildSa = strongswan_sas.ChildSa
IkeSa = strongswan_sas.IkeSa
# A connection's id and the name of one of its keys.
_Id = tuple[str, str]

# An old SA outlives the arrival of its successor by these seconds, so that the
# peer has changed over and its last packets have come in.
LINGER = 0.5
# At its deadline, an SA with a removed subnet gets these seconds to be
# replaced.
REPLACEMENT = 10.0


@dataclasses.dataclass(frozen=True)
class _Old:
    child: ChildSa
    # The connections that it serves, each with its own key.
    users: Sequence[Rendered]
    until: float


@dataclasses.dataclass
class Usage:
    """The result of one pass."""

    # The SAs that stay, without the children that end.
    sas: list[IkeSa] = dataclasses.field(default_factory=list)
    # Both hold unique ids.
    ike_sas_to_end: list[str] = dataclasses.field(default_factory=list)
    children_to_end: list[str] = dataclasses.field(default_factory=list)
    waits: list[float] = dataclasses.field(default_factory=list)
    old: list[_Old] = dataclasses.field(default_factory=list)
    # The unique ids of the old SAs that have successors.
    replaced: set[str] = dataclasses.field(default_factory=set)
    # The SAs that each uses, under one of its own names.
    used: dict[_Id, list[ChildSa]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )
    # By id, the SAs of the connections whose secrets are lost.
    incomplete: dict[str, list[ChildSa]] = dataclasses.field(
        default_factory=lambda: collections.defaultdict(list)
    )

    def children(self, rendered: Rendered) -> list[ChildSa]:
        return [child for child in self.used[_id(rendered)] if child.carrying]

    def as_seen_by(self, rendered: Rendered) -> list[IkeSa]:
        """Give the IKE SAs, with only the children that it uses."""
        by_parent = collections.defaultdict(list)
        for child in self.used[_id(rendered)]:
            by_parent[child.parent].append(child)
        return [
            dataclasses.replace(sa, children=tuple(by_parent[sa.unique_id]))
            for sa in self.sas
            if sa.unique_id in by_parent or sa.name == rendered.ike_name
        ]

    def kept(
        self, unloaded: Sequence[Rendered], retimed: frozenset[str]
    ) -> _backend.Kept:
        children = collections.defaultdict(list, self.incomplete)
        until: dict[str, float] = {}
        waiting = set()
        for old in self.old:
            for id_ in (each.connection.id for each in old.users):
                children[id_].append(old.child)
                until[id_] = min(until.get(id_, math.inf), old.until)
                if old.child.unique_id not in self.replaced:
                    waiting.add(id_)
        up = [each for each in unloaded if self.children(each)]
        for each in up:
            children[each.connection.id] += self.children(each)
        return _backend.Kept(
            dict(children),
            until,
            frozenset(until.keys() - waiting),
            retimed,
            [each.connection for each in up],
        )


class Users:
    """Decides in each pass which of one router's SAs may stay."""

    def __init__(self, record: _record.Record, patience: float) -> None:
        """`patience` is how many seconds an old SA may stay."""
        self._record, self._patience = record, patience
        self._rendered: Sequence[Rendered] = ()
        self._owners: dict[str, Rendered] = {}
        self._twins: dict[_Id, list[Rendered]] = {}
        # By unique id, since when each old SA has had successors.
        self._replaced_since: dict[str, float] = {}
        # By the name of an old IKE SA, the removed pairs that it has had.
        self._removed: dict[str, set[model.Pair]] = {}

    def step(
        self,
        loaded: Sequence[Rendered],
        unloaded: Sequence[Rendered],
        sas: Sequence[IkeSa],
        changes: _backend.Changes,
        now: float,
        left_loaded: Set[str] = frozenset(),
    ) -> Usage:
        """`now` is in Unix time, since deadlines outlast the agent.

        `left_loaded` names the conns of connections whose secrets are lost.
        """
        self._index([*loaded, *unloaded], sas, left_loaded)
        record, usage = self._record, Usage()
        deadlines, record.deadlines = record.deadlines, {}
        record.revoked, staying = [], set()
        incomplete = {each.id for each in changes.incomplete} - changes.reset
        for sa in sas:
            for child in sa.children:
                name = strongswan_config.whole_name(child.name)
                id_ = strongswan_config.connection_id(name)
                if id_ in incomplete:
                    staying.add(child.unique_id)
                    if child.carrying:
                        usage.incomplete[id_].append(child)
                    continue
                deadline = deadlines.get(name, now + self._patience)
                if self._keep(sa, child, deadline, changes.reset, usage, now):
                    staying.add(child.unique_id)
        staying -= self._finished(usage, changes.unchecked, now)
        conns = {
            each.ike_name
            for each in loaded
            if each.connection.id not in changes.reset
        }
        spared = conns | left_loaded | {strongswan_sas.UNNAMED}
        for sa in sas:
            children = [c for c in sa.children if c.unique_id in staying]
            if not (children or sa.name in spared):
                usage.ike_sas_to_end.append(sa.unique_id)
                continue
            usage.children_to_end += [
                child.unique_id
                for child in sa.children
                if not (child.unique_id in staying or child.closing)
            ]
            if sa.name != strongswan_sas.UNNAMED:
                usage.sas.append(
                    dataclasses.replace(sa, children=tuple(children))
                )
        old = {sa.name for sa in usage.sas} - conns
        record.revoked += self._removed_from(old, sas, staying)
        return usage

    def _removed_from(
        self, names: Set[str], sas: Sequence[IkeSa], staying: Set[str]
    ) -> list[model.Pair]:
        """Give the pairs that the peer could ask these IKE SAs for again."""
        self._removed = {
            name: self._removed.get(name, set()) for name in names
        }
        for sa in (each for each in sas if each.name in names):
            for child in sa.children:
                if child.unique_id not in staying:
                    pairs = itertools.product(child.local, child.peer)
                    self._removed[sa.name].update(pairs)
        found = set().union(*self._removed.values())
        return sorted((p for p in found if not self._is_wanted([p])), key=str)

    def _index(
        self,
        rendered: Sequence[Rendered],
        sas: Sequence[IkeSa],
        left_loaded: Set[str],
    ) -> None:
        if rendered == self._rendered:
            return
        self._rendered = rendered
        self._owners = {n: each for each in rendered for n in each.children}
        alike = collections.defaultdict(list)
        for each in rendered:
            alike[each.ike_name, each.child_settings].append(each)
        self._twins = {
            _id(each): [
                other
                for other in group
                if other.connection.shares_pairs_with(each.connection)
            ]
            for group in alike.values()
            for each in group
        }
        live = {sa.name for sa in sas} | {
            strongswan_config.whole_name(child.name)
            for sa in sas
            for child in sa.children
        }
        self._record.update(rendered, live | left_loaded)

    def _keep(
        self,
        sa: IkeSa,
        child: ChildSa,
        deadline: float,
        reset: Collection[str],
        usage: Usage,
        now: float,
    ) -> bool:
        """Note who uses the SA, and say whether it may stay."""
        name = strongswan_config.whole_name(child.name)
        owner = self._owners.get(name)
        alike = self._twins[_id(owner)] if owner else self._alike(sa, name)
        uses = {
            _id(each): (each, part)
            for each in alike
            if (part := child if each is owner else _part_for(each, child))
        }
        users = [each for each, _ in uses.values()]
        is_old = not users
        if is_old:
            users = self._former_users(sa, child)
        if not users or any(each.connection.id in reset for each in users):
            return False
        if revoked := [] if owner else _beyond(child, users):
            if self._is_wanted(revoked):
                return False
            if not is_old and now >= deadline:
                is_old = True
            self._record.revoked += revoked
        until = deadline + (REPLACEMENT if uses else 0) if is_old else math.inf
        if is_old or revoked:
            self._record.deadlines[name] = deadline
        if now >= until or (is_old and not child.carrying):
            return False
        if is_old or revoked:
            usage.waits.append((until if is_old else deadline) - now)
        for id_, (_, part) in () if is_old else uses.items():
            usage.used[id_].append(part)
        expiries = [each.connection.shared_key.expires_at for each in users]
        if child.carrying and (is_old or all(expiries)):
            until = min([until, *filter(None, expiries)])
            usage.old.append(_Old(child, self._with_own_keys(users), until))
        return True

    def _alike(self, sa: IkeSa, child_name: str) -> list[Rendered]:
        settings = self._record.children.get(child_name)
        return [
            each
            for each in self._rendered
            if sa.name in (each.ike_name, each.own_ike_name)
            and each.child_settings == settings
        ]

    def _former_users(self, sa: IkeSa, child: ChildSa) -> list[Rendered]:
        """Give the connections that may go on using an old SA.

        That is its own after an edit, or its twins if its own was deleted.
        """
        owner_id = strongswan_config.connection_id(child.name)
        trusted = [
            each
            for each in self._rendered
            if self._record.conns.get(sa.name) == (each.ends, each.key_name)
            if sa.has_additional_key_exchange
            or not each.connection.ike.additional_key_exchange
        ]
        if any(each.connection.id == owner_id for each in self._rendered):
            return [
                each
                for each in trusted
                if each.connection.id == owner_id
                and _coverage.touch(each.sides, child)
            ]
        # The name of a key does not tell which CA has let the peer in.
        return [
            each
            for each in trusted
            if _part_for(each, child) and not each.connection.certificate
        ]

    def _with_own_keys(self, users: Sequence[Rendered]) -> list[Rendered]:
        ids = {each.connection.id for each in users}
        return [
            each
            for each in self._rendered
            if each.connection.id in ids
            and not each.connection.shared_key.expires_at
        ]

    def _is_wanted(self, pairs: Sequence[model.Pair]) -> bool:
        """Say whether any policy-based connection has a part of these."""
        return any(
            _coverage.overlaps(each.sides, pairs)
            for each in self._rendered
            if not each.connection.interface_id
        )

    def _finished(
        self, usage: Usage, unchecked: Collection[str], now: float
    ) -> set[str]:
        """Give the unique ids of the old SAs that are no longer needed."""
        users = {_id(r): r for old in usage.old for r in old.users}
        missing = {
            id_: each.subnets.shortfall(usage.children(each)).missing
            for id_, each in users.items()
        }
        earlier, self._replaced_since, finished = (
            self._replaced_since,
            {},
            set(),
        )
        for old in usage.old:
            unique_id = old.child.unique_id
            if any(
                _coverage.overlaps(old.child, missing[_id(each)])
                for each in old.users
            ):
                continue
            usage.replaced.add(unique_id)
            since = earlier.get(unique_id, now)
            if any(each.connection.id in unchecked for each in old.users):
                since = now
            self._replaced_since[unique_id] = since
            if now >= since + LINGER:
                finished.add(unique_id)
            else:
                usage.waits.append(since + LINGER - now)
        return finished


def _id(rendered: Rendered) -> _Id:
    return rendered.connection.id, rendered.key_name


def _part_for(rendered: Rendered, child: ChildSa) -> ChildSa | None:
    """Give another's SA as if it were this connection's, with its subnets."""
    local, peer = (
        tuple(filter(set(own).__contains__, theirs))
        for own, theirs in zip(
            rendered.connection.selectors,
            (child.local, child.peer),
            strict=True,
        )
    )
    if not (local and peer):
        return None
    name = rendered.pair_children[local[0], peer[0]]
    return dataclasses.replace(child, name=name, local=local, peer=peer)


def _beyond(child: ChildSa, users: Sequence[Rendered]) -> list[model.Pair]:
    """Give the pairs that the SA carries and these connections lack."""
    coverage = _coverage.Coverage(child.local, child.peer)
    return coverage.shortfall([each.sides for each in users]).missing
