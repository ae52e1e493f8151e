"""Gives the manager a backend for any daemon that reads an ipsec.conf."""

import collections
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set
import contextlib
import dataclasses
import logging
import time

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import initiation
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons.files import conf_daemon
from neutron_vpnaas.agent.daemons.files import conf_record
from neutron_vpnaas.agent.daemons.files import logwatch
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.model import _coverage

LOG = logging.getLogger(__name__)

_RETRY_REFUSED_AFTER = 300.0
# An SA that was told to end may be listed for this many seconds.
_ENDING_TAKES = 2.0


@dataclasses.dataclass(frozen=True)
class _Rendered:
    connection: model.SiteConnection
    digest: str

    @property
    def digests(self) -> _backend.Digests:
        return _digests(self.digest)


def _digests(digest: str) -> _backend.Digests:
    return _backend.Digests(frozenset([digest]), frozenset([digest]))


class Backend:
    capabilities: frozenset[str] = frozenset()
    flushes_policies = has_keys_on_disk = True
    keeps_old_sas = False

    def __init__(self, kind: conf_daemon.Backend) -> None:
        self.kind = kind
        self.name, self.log, self.rules = kind.name, kind.log, kind.rules
        self.find, self.key_scope = kind.find, kind.key_scope
        self.rekeys_with_pfs = kind.rekeys_with_pfs
        self.counter = kind if isinstance(kind, conf_daemon.Counts) else None
        self.signer: conf_daemon.TakesCertificates | None = None
        if isinstance(kind, conf_daemon.TakesCertificates):
            self.signer, self.capabilities = kind, kind.capabilities

    def clashes(self, ranked: conf_daemon.Connections) -> Mapping[str, str]:
        return self.signer.clashes(ranked) if self.signer else {}

    def start(self, wake: protocols.Wake) -> None:
        self.watcher = logwatch.LogWatcher(wake)
        self.watcher.start()

    def settings(self) -> str:
        return templating.essence(self.kind.settings())

    def render(
        self, connection: model.SiteConnection, salt: bytes
    ) -> _Rendered | str:
        try:
            text = templating.essence(self.kind.describe(connection))
        except templating.TemplateError:
            # It is not the connection's fault, so what is loaded must stay.
            raise
        except protocols.Failure as failure:
            return str(failure)
        return _Rendered(connection, conf_record.digest(salt, text))

    def share(self, wanted: Sequence[_Rendered]) -> Sequence[_Rendered]:
        """These daemons find for themselves which conns share an IKE SA."""
        return wanted

    def control(
        self, daemon: process.Process, events: ike_events.EventLog
    ) -> _backend.Control:
        return _Control(self, daemon, events)


class _Control:
    def __init__(
        self,
        backend: Backend,
        daemon: process.Process,
        events: ike_events.EventLog,
    ) -> None:
        self._backend, self._kind = backend, backend.kind
        self._daemon, self._events = daemon, events
        self.owner = backend.kind.owner
        self._record = conf_record.Record(daemon.folder)
        self._view: conf_daemon.View | None = None
        self._children: _backend.Children = {}
        self._counts = collections.deque[_backend.Count](
            maxlen=_backend.MOST_COUNTS
        )
        self._retry_refused_at = float("-inf")
        # When we first ended the SAs of each connection that is still loaded.
        self._ending_since: dict[str, float] = {}

    @property
    def _place(self) -> conf_daemon.Place:
        """The namespace is empty if no agent has ever started the daemon."""
        namespace = self._daemon.namespace() or ""
        return conf_daemon.Place(self._daemon.folder, namespace)

    @contextlib.contextmanager
    def session(self) -> Iterator[None]:
        self._view = None
        yield

    def launch(
        self, namespace: str, settings: bytes, wanted: Sequence[_Rendered]
    ) -> None:
        self._record.save({}, {})
        self._kind.launch(self._place, [each.connection for each in wanted])

    def connect(self) -> conf_daemon.View | None:
        self._view = self._kind.look(self._place)
        if self._view and (counter := self._backend.counter):
            self._counts += counter.counts(self._place, self._view)
        return self._view

    def attach(self) -> bool:
        daemon = self._daemon
        daemon.folder.create()
        self._record.refresh()
        # Without the record, it could keep connections that we never end.
        if not (daemon.log.exists() and self._record.is_known):
            return False
        # Watch before looking, so that no change falls between the two.
        router_id = daemon.folder.path.name
        self._backend.watcher.watch(router_id, daemon.log, self._read)
        self._look()
        return True

    def can_take(self, connections: conf_daemon.Connections) -> bool:
        signer = self._backend.signer
        return not signer or signer.can_take(self._place, connections)

    def loaded(self) -> dict[str, _backend.Digests]:
        self._record.refresh()
        return {k: _digests(v) for k, v in self._record.digests.items()}

    def load(
        self, wanted: Sequence[_Rendered], changes: _backend.Changes
    ) -> protocols.Outcome:
        connections = [each.connection for each in wanted]
        if signer := self._backend.signer:
            signer.load_certificates(self._place, connections)
        again = self._reset(connections, changes.reset)
        if time.monotonic() >= self._retry_refused_at:
            # The cause of a refusal may have passed.
            again |= self._record.refused.keys()
            self._retry_refused_at = time.monotonic() + _RETRY_REFUSED_AFTER
        again &= {each.id for each in connections}
        self._change(wanted, changes.outdated | again, changes.load | again)
        if not (view := self._view or self.connect()):
            raise protocols.Failure(f"{self._kind.name} went away")
        self._ending_since.clear()
        up = [each for each in connections if each.id in view.up]
        self._children = {each.id: view.children(each) for each in up}
        shortfalls = {
            each.id: _coverage.Coverage(*each.selectors).shortfall(
                self._children[each.id]
            )
            for each in up
        }
        return protocols.Outcome(
            frozenset(shortfalls),
            self._record.refused,
            gaps={id_: each.absent for id_, each in shortfalls.items()},
            narrowed=_coverage.narrowed(shortfalls),
        )

    def children(self) -> _backend.Children:
        return self._children

    def kept(self) -> _backend.Kept:
        return _backend.Kept()

    def fingerprint(self) -> None:
        """Each look at this daemon starts a process."""

    def take_counts(self) -> Sequence[_backend.Count]:
        return _backend.drain(self._counts)

    def revoked(self) -> Sequence[model.Pair]:
        return ()

    def rekey(self, child: _backend.Child) -> None:
        try:
            self._kind.rekey(self._place, child)
        except (protocols.Failure, privileged.Error) as error:
            # The filters of an earlier release do not allow the command.
            LOG.warning("Cannot check the PFS of %s: %s", child.name, error)

    def end_child(self, child: _backend.Child) -> None:
        self._kind.end_child(self._place, child)

    def initiator(self, rendered: _Rendered) -> initiation.Initiator:
        return initiation.Initiator()

    def initiate(
        self, initiators: Sequence[tuple[_Rendered, initiation.Initiator]]
    ) -> list[float]:
        view, now = self._look(), time.monotonic()
        names: list[str] = []
        waits = []
        for each, initiator in initiators:
            missing = view.missing(each.connection)
            is_whole = each.connection.id in view.up and not missing
            if initiator.should_initiate(is_whole, now):
                names += missing
            if not is_whole:
                waits.append(initiator.due - now)
        if names:
            self._kind.initiate(self._place, names)
        return waits

    def keep_only(
        self, ids: set[str], wanted: Callable[[], Sequence[_Rendered]]
    ) -> None:
        if not self._place.namespace:
            return
        others = self._look().up - ids
        try:
            if (loaded := self.loaded()).keys() - ids:
                changes = _backend.diff(chosen := wanted(), loaded)
                kept = [
                    r for r in chosen if r.connection.id not in changes.load
                ]
                self._change(kept, changes.outdated, frozenset())
        except (protocols.Failure, OSError):
            # Unloading needs the daemon's files. Without them the SAs can
            # still be ended, although the peer may then make new ones.
            now = time.monotonic()
            for id_ in ids:
                self._ending_since.pop(id_, None)
            for id_ in others:
                since = self._ending_since.setdefault(id_, now)
                if now > since + _ENDING_TAKES:
                    raise
            if others:
                self._kind.end_sas(self._place, others)

    def up(self) -> frozenset[str]:
        return self._look().up if self._place.namespace else frozenset()

    def inspect(self, connection: model.SiteConnection) -> model.Inspection:
        if not self._place.namespace:
            return model.Inspection()
        return self._kind.inspect(self._place, connection)

    def close(self, is_hung: bool) -> None:
        """These daemons tell their peers themselves when they are stopped."""
        # This takes the last counts. Only a pass has set the children.
        if self._children and not is_hung:
            self.connect()

    def _look(self) -> conf_daemon.View:
        """Ask the daemon, unless this session has a view that still holds."""
        if view := self._view or self.connect():
            return view
        raise _backend.NoAnswer(f"{self._kind.name} does not answer")

    def _read(self, text: str) -> bool:
        self._kind.keep_line(self._daemon.folder, text)
        counter = self._backend.counter
        if count := counter and counter.last_count(text):
            self._counts.append(count)
        line = self._kind.read_line(text)
        is_finding = line is not None and self._events.read(line)
        return is_finding or bool(self._kind.news.search(text))

    def _reset(
        self, connections: conf_daemon.Connections, ids: Set[str]
    ) -> set[str]:
        """Return the ids that are best reset by loading them again.

        That ends the IKE SA even if the peer is silent. Where another
        connection may be using that SA, only the child SAs are ended.
        """
        record, staying = self._record, self._look().up - ids
        bystanders = [each for each in connections if each.id in staying]
        asked = record.digests.keys() & ids
        sharing = {
            each.id
            for each in connections
            if each.id in asked and each.id not in record.refused
            if any(map(each.may_share_ike_sa, bystanders))
        }
        if sharing:
            self._kind.end_sas(self._place, sharing)
            self._view = None
        return asked - sharing

    def _change(
        self,
        wanted: Sequence[_Rendered],
        outdated: frozenset[str],
        new: frozenset[str],
    ) -> None:
        if not (outdated or new):
            return
        record, self._view = self._record, None
        kept = {k: v for k, v in record.refused.items() if k not in outdated}
        # If the agent dies before the second save, these count as outdated.
        record.save(record.digests | dict.fromkeys(outdated | new, ""), kept)
        connections = [each.connection for each in wanted]
        refused = self._kind.change(self._place, connections, outdated, new)
        digests = {each.connection.id: each.digest for each in wanted}
        record.save(digests, {**kept, **refused})
