"""Drives one router's charon through VICI."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
import logging
import math
import random
import time
from typing import TYPE_CHECKING
from typing import cast

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _authentication
from neutron_vpnaas.agent.daemons.strongswan.vici import _listing
from neutron_vpnaas.agent.daemons.strongswan.vici import _loader
from neutron_vpnaas.agent.daemons.strongswan.vici import _record
from neutron_vpnaas.agent.daemons.strongswan.vici import _sharing
from neutron_vpnaas.agent.daemons.strongswan.vici import _usage
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import initiator
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_dpd
from neutron_vpnaas.model import _coverage
from neutron_vpnaas.privileged import ipsec

if TYPE_CHECKING:
    from neutron_vpnaas.agent.daemons.strongswan.vici import _vici_backend

LOG = logging.getLogger(__name__)

Rendered = strongswan_config.Rendered
Initiator = initiator.Initiator
Connections = Sequence[model.SiteConnection]

_FAREWELL_TIMEOUT = 0.5
# charon may raise its event before a closed SA has left the listing.
_CLOSING_POLL = 1.0
# Each new child SA causes a pass, which lists them all. Beyond this many
# children, passes are made at this interval instead.
_MANY_CHILDREN = 20
_BULK_POLL = 3.0
# An IKE SA has these seconds to come up before another with its identities.
_TURN = 1.0


class Control:
    def __init__(
        self,
        backend: "_vici_backend.Backend",
        daemon: process.Process,
        events: ike_events.EventLog,
    ) -> None:
        self._backend, self._daemon, self._events = backend, daemon, events
        self._id = daemon.folder.path.name
        self._socket = daemon.folder.run / "charon.vici"
        self._connection: charon.Charon | None = None
        self._loader = _loader.Loader()
        self._listing = _listing.Listing(backend.relist_after)
        self._probes = strongswan_dpd.Probes()
        self._succession = _sharing.Succession()
        self._record = _record.Record(daemon.folder.path)
        self._auth = _authentication.Authentication(
            daemon.folder.path, self._record, events
        )
        self._users = _usage.Users(self._record, backend.patience)
        self._usage, self._kept = _usage.Usage(), _backend.Kept()
        self._children: dict[str, list[strongswan_sas.ChildSa]] = {}
        # By the two identities, the conn that last began an IKE SA, and when.
        self._begun: dict[object, tuple[str, float]] = {}
        self._counts: list[_backend.Count] = []
        # The watcher's token, as of the last pass.
        self._token: object = None

    @property
    def _charon(self) -> charon.Charon:
        self._connection = self._connection or charon.Charon(self._socket)
        return self._connection

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        try:
            yield
        except (TimeoutError, BlockingIOError):
            raise _backend.TimedOut("charon does not answer") from None
        except ConnectionError:
            raise protocols.Failure("charon went away") from None
        except charon.Refused as refusal:
            raise protocols.Failure(f"charon said: {refusal}") from None
        finally:
            if self._connection:
                self._connection.close()
            self._connection = None

    def launch(self, namespace: str, settings: bytes, wanted: object) -> None:
        folder = self._daemon.folder
        self._backend.watcher.forget(self._id)
        self._loader = _loader.Loader()
        self._auth.daemon_starts()
        text = self._backend.charon_settings.for_new_vici_daemon()
        statedir.write(folder.run / ipsec.CHARON_SETTINGS, text.encode())
        ipsec.start_charon(str(folder.path), namespace)

    def connect(self) -> charon.Charon | None:
        try:
            return self._charon
        except (FileNotFoundError, ConnectionRefusedError, PermissionError):
            return None

    def attach(self) -> bool:
        if not self.connect():
            return False
        self._backend.watcher.watch(self._id, self._socket, self._events)
        if (logs := self._backend.logs) and self._daemon.log.exists():
            logs.watch(self._id, self._daemon.log, lambda line: False)
        return True

    def can_take(self, connections: Connections) -> bool:
        return self._auth.can_take(self._charon, connections)

    def fingerprint(self) -> object:
        news = self._backend.watcher.news(self._id)
        # A pass that has not read the counters must be followed by another.
        return news, self._listing.reuses, self._charon.fingerprint()

    def loaded(self) -> Mapping[str, _backend.Digests]:
        return self._loader.loaded(self._charon) if self._connection else {}

    def load(
        self, wanted: Sequence[Rendered], changes: _backend.Changes
    ) -> protocols.Outcome:
        changes = self._auth.without_edited(wanted, changes)
        plan = self._auth.load(self._charon, self._loader, wanted, changes)
        token = self._backend.watcher.token(self._id)
        had_events, self._token = token != self._token, token
        listed = self._listing.sas(self._charon, token)
        changes = self._auth.with_distrusted(
            self._charon, changes, plan.rendered, listed
        )
        unloaded = cast(Sequence[Rendered], changes.unloaded)
        incomplete = {each.id for each in changes.incomplete} - changes.reset
        usage = self._usage = self._users.step(
            plan.rendered,
            unloaded,
            listed,
            changes,
            time.time(),
            self._loader.conns_of(incomplete),
        )
        self._record.save()
        sas = usage.sas
        is_closing = _count_children(sas) < _count_children(listed)
        now, own = time.monotonic(), _with_children_of(plan.rendered, sas)
        steps = (
            self._probes.step([*plan.rendered, *unloaded], sas, now),
            self._succession.step(
                plan.rendered, own, _thinned(listed, own), now
            ),
        )
        self._kept = usage.kept(unloaded, frozenset(self._succession.waiting))
        abandoned = {id_ for step in steps for id_ in step.abandon}
        for unique_id in abandoned.union(usage.ike_sas_to_end):
            self._charon.terminate_ike(unique_id)
        for unique_id in usage.children_to_end:
            self._charon.terminate_child(unique_id)
        self._auth.sas_have_ended()
        waits = [*usage.waits, *(step.look_again for step in steps)]
        waits.append(_CLOSING_POLL if is_closing else None)
        self._children = {
            each.connection.id: usage.children(each) for each in plan.rendered
        }
        self._count(listed)
        shortfalls = {
            each.connection.id: each.subnets.shortfall(usage.children(each))
            for each in plan.rendered
        }
        gaps = {id_: each.absent for id_, each in shortfalls.items()}
        is_growing = had_events and any(gaps.values())
        if is_growing and _count_children(sas) > _MANY_CHILDREN:
            self._backend.watcher.mute_children(self._id, _BULK_POLL)
            waits.append(_BULK_POLL)
        return protocols.Outcome(
            frozenset(k for k, v in self._children.items() if v),
            plan.refused,
            look_again=min((w for w in waits if w is not None), default=None),
            gaps=gaps,
            may_have_old_sas=is_closing,
            narrowed=_coverage.narrowed(shortfalls),
        )

    def children(self) -> _backend.Children:
        return self._children

    def kept(self) -> _backend.Kept:
        return self._kept

    def take_counts(self) -> Sequence[_backend.Count]:
        counts, self._counts = self._counts, []
        return counts + self._backend.watcher.take_counts(self._id)

    def revoked(self) -> Sequence[model.Pair]:
        return self._record.revoked

    def rekey(self, child: _backend.Child) -> None:
        self._charon.rekey_child(child.unique_id)

    def end_child(self, child: _backend.Child) -> None:
        self._charon.terminate_child(child.unique_id)

    def initiator(self, rendered: Rendered) -> Initiator:
        return Initiator(rendered, time.monotonic(), random.uniform(1, 1.5))

    def initiate(
        self, initiators: Sequence[tuple[Rendered, Initiator]]
    ) -> list[float]:
        now, replaced = time.monotonic(), self._events.replaced_sas()
        waits = []
        for rendered, each in initiators:
            id_ = rendered.connection.id
            if (wait := self._wait_for_turn(rendered, now)) > 0:
                waits.append(wait)
                continue
            used = self._usage.as_seen_by(rendered)
            sas = self._succession.as_seen_by(rendered, used)
            step = each.step(sas, now, replaced)
            if step.initiate and all(s.name != rendered.ike_name for s in sas):
                self._begun[rendered.identities] = rendered.ike_name, now
            for unique_id in step.abandon:
                LOG.debug("Connection %s: ending IKE SA %s", id_, unique_id)
                self._charon.terminate_ike(unique_id)
            try:
                for child_name in step.initiate:
                    self._charon.initiate(rendered.ike_name, child_name)
                if step.pieces:
                    self._initiate_pieces(rendered.ike_name, step.pieces)
            except charon.Refused as refusal:
                LOG.warning("Connection %s: cannot initiate: %s", id_, refusal)
            if step.look_again is not None:
                waits.append(step.look_again)
        return waits

    def keep_only(
        self, ids: set[str], wanted: Callable[[], Sequence[Rendered]]
    ) -> None:
        spared = {each for id_ in ids for each in self._used_by(id_)}
        self._loader.keep_only(self._charon, ids, wanted, spared)

    def owner(self, name: str) -> str:
        return self._loader.plan.owner(name)

    def up(self) -> frozenset[str]:
        children = [
            child
            for sa in self._charon.sas()
            for child in sa.children
            if child.carrying
        ]
        live = {child.unique_id for child in children}
        return frozenset(
            strongswan_config.connection_id(child.name) for child in children
        ).union(id_ for id_ in self._children if live & self._used_by(id_))

    def inspect(self, connection: model.SiteConnection) -> model.Inspection:
        own = {
            name
            for each in self._loader.plan.rendered
            if each.connection.id == connection.id
            for name in (each.ike_name, each.own_ike_name)
        }
        prefix, used = f"{connection.id}_", self._used_by(connection.id)
        sas = []
        with contextlib.closing(charon.Charon(self._socket)) as session:
            for name, sa in session.listing():
                children = {
                    key: child
                    for key, child in sa["child-sas"].items()
                    if child["name"].decode().startswith(prefix)
                    or child["uniqueid"].decode() in used
                }
                if connection.ppk and name in own:
                    # Its conn requires the PPK, but a rekey drops the mark.
                    sa["ppk"] = b"yes"
                if children or name in own:
                    sas.append({**sa, "child-sas": children})
        return strongswan_sas.inspect(sas, "")

    def close(self, is_hung: bool) -> None:
        """Tell the peers, since on SIGTERM charon may exit before it has."""
        self._counts += self._backend.watcher.take_counts(self._id)
        self._backend.watcher.forget(self._id)
        if is_hung:
            return
        session = self._charon
        for name in session.conns():
            session.unload_conn(name)
        self._count(sas := session.sas())
        for sa in sas:
            session.terminate_ike(sa.unique_id, force=not sa.established)
        deadline = time.monotonic() + _FAREWELL_TIMEOUT
        while session.sas() and time.monotonic() < deadline:
            time.sleep(0.01)

    def _wait_for_turn(self, rendered: Rendered, now: float) -> float:
        """Begin the IKE SAs of one pair of identities one after the other.

        Otherwise each announces INITIAL_CONTACT, on which the peer drops the
        other in silence.
        """
        name, begun_at = self._begun.get(rendered.identities, ("", -math.inf))
        if name == rendered.ike_name or now >= begun_at + _TURN:
            return 0
        is_wanted = name in self._loader.plan.conns
        return begun_at + _TURN - now if is_wanted else 0

    def _initiate_pieces(
        self, ike_name: str, pieces: Mapping[str, strongswan_config.Section]
    ) -> None:
        """Load them for a moment. charon uses the IKE SA of an equal conn."""
        name = f"{ike_name}-parts"
        conn = self._loader.section(
            ike_name, self._loader.plan.conns[ike_name]
        )
        self._charon.load_conn(name, {**conn, "children": dict(pieces)})
        try:
            for child_name in pieces:
                self._charon.initiate(name, child_name)
        finally:
            self._charon.unload_conn(name)

    def _count(self, sas: Sequence[strongswan_sas.IkeSa]) -> None:
        """An SA that twins share counts for the one that it is named after."""
        users = {
            child.unique_id: id_
            for found in (self._kept.children, self._children)
            for id_, children in found.items()
            for child in children
        }

        def owner(child: strongswan_sas.ChildSa) -> str:
            id_ = strongswan_config.connection_id(child.name)
            is_loaded = id_ in self._children
            return id_ if is_loaded else users.get(child.unique_id, id_)

        children = (child for sa in sas for child in sa.children)
        self._counts += strongswan_sas.counts(children, owner)

    def _used_by(self, connection_id: str) -> set[str]:
        """Give the unique ids of its child SAs, as of the last pass."""
        return {
            child.unique_id
            for found in (self._children, self._kept.children)
            for child in found.get(connection_id, ())
        }


def _with_children_of(
    rendered: Sequence[Rendered], sas: Sequence[strongswan_sas.IkeSa]
) -> list[strongswan_sas.IkeSa]:
    """Give these connections' IKE SAs, without the children of others."""
    conns = {each.ike_name for each in rendered}
    names = {name for each in rendered for name in each.children}
    found = []
    for sa in sas:
        children = tuple(
            child
            for child in sa.children
            if strongswan_config.whole_name(child.name) in names
        )
        if children or sa.name in conns:
            found.append(dataclasses.replace(sa, children=children))
    return found


def _thinned(
    listed: Sequence[strongswan_sas.IkeSa],
    kept: Sequence[strongswan_sas.IkeSa],
) -> set[str]:
    """Give the unique ids of the IKE SAs that had outdated children."""
    counts = {sa.unique_id: len(sa.children) for sa in listed}
    return {s.unique_id for s in kept if len(s.children) < counts[s.unique_id]}


def _count_children(sas: Sequence[strongswan_sas.IkeSa]) -> int:
    return sum(len(sa.children) for sa in sas)
