"""What the daemons that read an ipsec.conf have in common."""

from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set
import contextlib
import dataclasses
import pathlib
import re
import time
from typing import Protocol

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import initiation
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.files import conf_record
from neutron_vpnaas.agent.daemons.files import logwatch
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.ike import keys

Connections = Sequence[model.SiteConnection]

_RETRY_REFUSED_AFTER = 300.0
# An SA that was told to end may be listed for this long.
_ENDING_TAKES = 2.0


@dataclasses.dataclass(frozen=True)
class Place:
    folder: statedir.RouterFolder
    namespace: str


class View(Protocol):
    """What a daemon said of its SAs."""

    @property
    def up(self) -> frozenset[str]: ...

    def missing(self, connection: model.SiteConnection) -> Sequence[str]:
        """Name the conns to initiate, in order to make it whole."""

    def gaps(self, connection: model.SiteConnection) -> Sequence[model.Pair]:
        """Give the pairs that are down, of a connection that is up."""


class Backend(Protocol):
    name: str
    # The log, within a router's folder, and its lines that call for a pass.
    log: str
    news: re.Pattern[str]
    rules: Sequence[ike_events.Rule]

    def read_line(self, text: str) -> ike_events.Line | None: ...

    def owner(self, conn_name: str) -> str: ...

    def find(self) -> str:
        """Name the daemon and its version, or raise Failure."""

    def settings(self) -> str:
        """Give all that only a restart can change."""

    def key_scope(self, connection: model.SiteConnection) -> object: ...

    def describe(self, connection: model.SiteConnection) -> str:
        """Give all that the daemon gets of it, or raise Failure."""

    def launch(self, place: Place, connections: Connections) -> None: ...

    def look(self, place: Place) -> View | None:
        """Give None if the daemon does not answer."""

    def change(
        self,
        place: Place,
        connections: Connections,
        outdated: Set[str],
        new: Set[str],
    ) -> Mapping[str, str]:
        """End what is outdated and load what is new; return the refusals."""

    def end_sas(self, place: Place, ids: Set[str]) -> None: ...

    def initiate(self, place: Place, names: Sequence[str]) -> None: ...

    def inspect(
        self, place: Place, connection: model.SiteConnection
    ) -> model.Inspection:
        """Raise Failure if the daemon does not answer."""


@dataclasses.dataclass
class _Router:
    process: process.Process
    record: conf_record.Record
    journal: ike_events.EventLog
    to_reset: set[str] = dataclasses.field(default_factory=set)
    misses: int = 0
    retry_refused_at: float = float("-inf")
    # When we first ended the SAs of each connection that is still loaded.
    ending_since: dict[str, float] = dataclasses.field(default_factory=dict)
    # By the digest of the connection.
    diallers: dict[str, initiation.Initiator] = dataclasses.field(
        default_factory=dict
    )

    @property
    def place(self) -> Place | None:
        """Where its daemon was last started, perhaps by an earlier agent."""
        namespace = self.process.namespace()
        return Place(self.process.folder, namespace) if namespace else None


class ConfDaemon:
    _watcher: logwatch.LogWatcher

    def __init__(self, conf: cfg.ConfigOpts, backend: Backend) -> None:
        self._base = pathlib.Path(conf.ipsec.config_base_dir).absolute()
        self._backend = backend
        self._check = host.Check(self._find, conf.strongswan.esp == "kernel")
        self._routers: dict[str, _Router] = {}

    def start(self, wake: protocols.Wake) -> None:
        self._watcher = logwatch.LogWatcher(wake)
        self._watcher.start()
        self._check.announce()

    def is_usable(self) -> bool:
        return self._check.passes()

    def apply(
        self,
        router_id: str,
        placement: protocols.Placement,
        connections: Connections,
    ) -> protocols.Outcome:
        router = self._router(router_id)
        place = Place(router.process.folder, placement.namespace)
        try:
            return self._converge(router, place, placement, connections)
        except privileged.Error as error:
            raise protocols.Failure(str(error)) from None

    def keep_only(
        self, router_id: str, connections: Connections, force: bool
    ) -> None:
        router = self._router(router_id)
        try:
            if place := router.place:
                self._unload_others(router, place, connections)
        except (protocols.Failure, privileged.Error, OSError) as error:
            if force:
                router.process.cut_off(error)

    def observe(self, router_id: str) -> frozenset[str]:
        with contextlib.suppress(protocols.Failure, OSError):
            place = self._router(router_id).place
            if place and (view := self._backend.look(place)):
                return view.up
        return frozenset()

    def inspect(
        self, router_id: str, connection: model.SiteConnection
    ) -> model.Inspection:
        router = self._routers.get(router_id)
        if not (router and (place := router.place)):
            return model.Inspection()
        return dataclasses.replace(
            self._backend.inspect(place, connection),
            events=router.journal.events(connection.id),
        )

    def reset(self, router_id: str, connection_id: str) -> None:
        if router := self._routers.get(router_id):
            router.to_reset.add(connection_id)

    def stop(self, router_id: str) -> None:
        daemon = self._router(router_id).process
        daemon.stop()
        daemon.folder.remove()
        del self._routers[router_id]

    def existing(self) -> set[str]:
        return statedir.router_ids(self._base)

    def _find(self) -> str:
        # A broken template is then reported at start.
        self._backend.settings()
        return self._backend.find()

    def _router(self, router_id: str) -> _Router:
        if router_id not in self._routers:
            folder = statedir.RouterFolder(self._base, router_id)
            self._routers[router_id] = _Router(
                process.Process(folder, self._backend.name, self._backend.log),
                conf_record.Record(folder),
                ike_events.EventLog(self._backend.rules),
            )
        return self._routers[router_id]

    def _converge(
        self,
        router: _Router,
        place: Place,
        placement: protocols.Placement,
        connections: Connections,
    ) -> protocols.Outcome:
        self._check.require()
        settings = templating.essence(self._backend.settings()).encode()
        place.folder.create()
        record = router.record
        record.refresh()
        digests, refused = self._describe(connections, record)
        wanted = [each for each in connections if each.id in digests]
        router.journal.begin_pass(wanted, self._backend.owner)
        view = self._adopt(router, place, settings)
        if view is None:
            record.save({}, {})
            router.diallers = {}
            router.journal.daemon_restarts()
            view = router.process.restart(
                place.namespace,
                settings,
                lambda: self._backend.launch(place, wanted),
                lambda: self._backend.look(place),
            )
            self._watch(router)
            placement.mend()
        if time.monotonic() >= router.retry_refused_at:
            # The cause may have passed.
            record.digests |= dict.fromkeys(record.refused, "")
            router.retry_refused_at = time.monotonic() + _RETRY_REFUSED_AFTER
        was_reset = self._reset(router, place, wanted, view)
        if is_changed := digests != record.digests:
            self._change(place, wanted, digests, record)
        if was_reset or is_changed:
            view = self._backend.look(place)
        if view is None:
            raise protocols.Failure(f"{self._backend.name} went away")
        refused |= record.refused
        router.ending_since.clear()
        callers = {
            digests[each.id]: each
            for each in wanted
            if placement.reachable
            and each.initiates
            and each.id not in refused
        }
        gaps = {c.id: view.gaps(c) for c in wanted if c.id in view.up}
        whole = {id_ for id_, pairs in gaps.items() if not pairs}
        return protocols.Outcome(
            frozenset(gaps),
            refused,
            self._dial(router, place, view, callers),
            gaps=gaps,
            causes=router.journal.end_pass(whole),
        )

    def _unload_others(
        self, router: _Router, place: Place, connections: Connections
    ) -> None:
        if (view := self._backend.look(place)) is None:
            raise protocols.Failure(f"{self._backend.name} does not answer")
        record, wanted = router.record, {each.id for each in connections}
        try:
            record.refresh()
            if record.digests.keys() - wanted:
                digests, _ = self._describe(connections, record)
                kept = dict(digests.items() & record.digests.items())
                staying = [each for each in connections if each.id in kept]
                self._change(place, staying, kept, record)
        except (protocols.Failure, OSError):
            # Unloading needs the daemon's files. Without them the SAs can
            # still be ended, although the peer may then make new ones.
            now, others = time.monotonic(), view.up - wanted
            for id_ in wanted:
                router.ending_since.pop(id_, None)
            for id_ in others:
                since = router.ending_since.setdefault(id_, now)
                if now > since + _ENDING_TAKES:
                    raise
            if others:
                self._backend.end_sas(place, others)

    def _reset(
        self, router: _Router, place: Place, wanted: Connections, view: View
    ) -> bool:
        """Begin the resets that were asked for; say if any SA is ended.

        Loading a conn anew ends its IKE SA whether or not the peer answers, so
        that is the way, unless another tunnel may be using that SA.
        """
        record, asked = router.record, set(router.to_reset)
        router.to_reset -= asked
        staying = view.up - asked
        bystanders = [each for each in wanted if each.id in staying]
        sharing = set()
        for each in wanted:
            if each.id not in asked or each.id not in record.digests:
                continue
            router.diallers.pop(record.digests[each.id], None)
            router.journal.note_reset(each.id)
            is_loaded = each.id not in record.refused
            if is_loaded and any(map(each.may_share_ike_sa, bystanders)):
                sharing.add(each.id)
            else:
                record.digests[each.id] = ""
        if sharing:
            self._backend.end_sas(place, sharing)
        return bool(sharing)

    def _watch(self, router: _Router) -> None:
        def read(text: str) -> bool:
            line = self._backend.read_line(text)
            is_finding = line is not None and router.journal.read(line)
            return is_finding or bool(self._backend.news.search(text))

        daemon = router.process
        self._watcher.watch(daemon.folder.path.name, daemon.log, read)

    def _adopt(
        self, router: _Router, place: Place, settings: bytes
    ) -> View | None:
        """Look at the router's daemon, if it has one that is fit."""
        daemon = router.process
        if not (
            daemon.is_current(place.namespace, settings)
            and daemon.log.exists()
            # Else it could keep connections that we would never end.
            and router.record.is_known
        ):
            return None
        # Before the look, so that nothing falls between the two.
        self._watch(router)
        view = self._backend.look(place)
        router.misses = 0 if view else router.misses + 1
        if 0 < router.misses < process.HUNG_AFTER and daemon.is_running():
            raise protocols.Failure(f"{self._backend.name} does not answer")
        router.misses = 0
        return view

    def _describe(
        self, connections: Connections, record: conf_record.Record
    ) -> tuple[dict[str, str], dict[str, str]]:
        """Give a digest for each that can run, and a reason for the rest."""
        digests, refused = {}, {}
        for connection in connections:
            try:
                text = templating.essence(self._backend.describe(connection))
            except protocols.Failure as failure:
                refused[connection.id] = str(failure)
            else:
                digests[connection.id] = record.digest(text)
        # In a clash, what already runs wins over what is new or changed.
        ranked = sorted(
            (each for each in connections if each.id in digests),
            key=lambda each: record.digests.get(each.id) != digests[each.id],
        )
        refused |= keys.clashes(ranked, self._backend.key_scope)
        return {k: v for k, v in digests.items() if k not in refused}, refused

    def _change(
        self,
        place: Place,
        connections: Connections,
        digests: dict[str, str],
        record: conf_record.Record,
    ) -> None:
        outdated = {id_ for id_, _ in record.digests.items() - digests.items()}
        new = {id_ for id_, _ in digests.items() - record.digests.items()}
        kept = {k: v for k, v in record.refused.items() if k not in outdated}
        # Should we die on the way, all of these count as outdated.
        record.save(record.digests | dict.fromkeys(outdated | new, ""), kept)
        refused = self._backend.change(place, connections, outdated, new)
        record.save(digests, {**kept, **refused})

    def _dial(
        self,
        router: _Router,
        place: Place,
        view: View,
        callers: Mapping[str, model.SiteConnection],
    ) -> float | None:
        """Initiate what is due; return the seconds until more may be."""
        now = time.monotonic()
        router.diallers = {
            digest: router.diallers.get(digest) or initiation.Initiator()
            for digest in callers
        }
        names: list[str] = []
        waits = []
        for digest, connection in callers.items():
            dialler, missing = (
                router.diallers[digest],
                view.missing(connection),
            )
            is_whole = connection.id in view.up and not missing
            if dialler.should_initiate(is_whole, now):
                names += missing
            if not is_whole:
                waits.append(dialler.due - now)
        if names:
            self._backend.initiate(place, names)
        return min(waits, default=None)
