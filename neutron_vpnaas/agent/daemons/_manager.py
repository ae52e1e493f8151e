"""Runs an IKE daemon for each router, through any backend."""

from collections.abc import Iterator
from collections.abc import Sequence
from collections.abc import Set
import contextlib
import dataclasses
import functools
import pathlib
import time

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _diagnosis
from neutron_vpnaas.agent.daemons import _pfs_check
from neutron_vpnaas.agent.daemons import _redial
from neutron_vpnaas.agent.daemons import _stalls
from neutron_vpnaas.agent.daemons import _trial
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.ike import keys

Connections = Sequence[model.SiteConnection]


class _Router:
    def __init__(
        self, backend: _backend.Backend, folder: statedir.RouterFolder
    ) -> None:
        self.process = process.Process(folder, backend.name, backend.log)
        self.events = ike_events.EventLog(backend.rules)
        self.control = backend.control(self.process, self.events)
        # By connection id, the input and the result of the last rendering.
        self.renderings: dict[str, tuple[object, _backend.Rendered | str]] = {}
        self.initiators: dict[str, tuple[_backend.Rendered, object]] = {}
        self.to_reset: set[str] = set()
        # Like to_reset, but the agent has asked for these itself.
        self.to_end: set[str] = set()
        self.redial = _redial.Redial()
        self.stalls = _stalls.Stalls()
        self.pfs_check = _pfs_check.PfsCheck()
        self.diagnosis = _diagnosis.Diagnosis(self.events)
        # The number of passes in a row that the daemon left unanswered.
        self.misses = 0
        self.is_hung = False


class Manager:
    def __init__(
        self, conf: cfg.ConfigOpts, backend: _backend.Backend
    ) -> None:
        self.backend = backend
        self.capabilities = (
            backend.capabilities | _capabilities.OF_EVERY_DAEMON
        )
        self._conf = conf
        self._base = pathlib.Path(conf.ipsec.config_base_dir).absolute()
        self._check = host.Check(self._find, conf.strongswan.esp == "kernel")
        self._routers: dict[str, _Router] = {}
        self._wake: protocols.Wake = lambda router_id: None
        # A trial may need the backend before the agent has started the rest.
        self._start_backend = functools.cache(
            lambda: backend.start(lambda router_id: self._wake(router_id))
        )
        # Rendered text is reused until a SIGHUP raises this number.
        self._reloads = 0
        self._settings = functools.lru_cache(1)(
            lambda reloads: backend.settings().encode()
        )

    def start(self, wake: protocols.Wake) -> None:
        def reload(conf: cfg.ConfigOpts, fresh: object) -> None:
            templating.forget_files()
            self._reloads += 1
            for router_id in list(self._routers):
                wake(router_id)

        self._conf.register_mutate_hook(reload)
        self._wake = wake
        self._start_backend()
        self._check.announce()

    def add_trial(self) -> None:
        """Count the host as usable only once it has negotiated a tunnel."""

        def trial() -> None:
            self._start_backend()
            _trial.run(self._conf, self)

        self._check.trial = trial

    def is_usable(self) -> bool:
        return self._check.passes()

    def require_usable(self) -> str:
        """Name the daemon, or raise Failure."""
        self._check.require()
        return self._check.daemon

    def apply(
        self,
        router_id: str,
        placement: protocols.Placement,
        connections: Connections,
    ) -> protocols.Outcome:
        router = self._router(router_id)
        misses, router.misses, router.is_hung = router.misses + 1, 0, False
        try:
            with self._session(router):
                return self._converge(router, placement, connections, True)
        except _backend.NoAnswer as error:
            with _failures.as_failure(self.backend.name):
                if misses < process.HUNG_AFTER and router.process.is_running():
                    router.misses = misses
                    router.is_hung = isinstance(error, _backend.TimedOut)
                    raise
        with self._session(router):
            return self._converge(router, placement, connections, False)

    def keep_only(
        self, router_id: str, connections: Connections, force: bool
    ) -> None:
        router = self._router(router_id)
        try:
            with self._session(router):
                router.control.keep_only(
                    {each.id for each in connections},
                    lambda: self._choose(router, connections, True)[0],
                )
        except protocols.Failure as failure:
            if force:
                with _failures.as_failure(f"cannot stop {self.backend.name}"):
                    router.process.cut_off(failure)

    def observe(self, router_id: str) -> frozenset[str]:
        router = self._router(router_id)
        with contextlib.suppress(protocols.Failure), self._session(router):
            if not router.is_hung:
                return router.control.up()
        return frozenset()

    def inspect(
        self, router_id: str, connection: model.SiteConnection
    ) -> model.Inspection:
        if not (router := self._routers.get(router_id)):
            return model.Inspection()
        with _failures.as_failure(self.backend.name):
            found = router.control.inspect(connection)
        events = router.events.events(connection.id)
        return dataclasses.replace(found, events=events)

    def reset(self, router_id: str, connection_id: str) -> None:
        if router := self._routers.get(router_id):
            router.to_reset.add(connection_id)

    def renew(self, router_id: str, connection_id: str) -> None:
        router = self._router(router_id)
        router.to_end.add(connection_id)
        router.redial.renew(router.to_end)

    def stop(self, router_id: str) -> None:
        router = self._router(router_id)
        with contextlib.suppress(protocols.Failure), self._session(router):
            router.control.close(router.is_hung)
        with _failures.as_failure(f"cannot stop {self.backend.name}"):
            router.process.stop()
            router.process.folder.remove()
        del self._routers[router_id]

    def existing(self) -> set[str]:
        return statedir.router_ids(self._base).difference(_trial.ROUTER_IDS)

    def _find(self) -> str:
        # Rendering the settings here reports a broken template at start.
        self._settings(self._reloads)
        return self.backend.find()

    def _router(self, router_id: str) -> _Router:
        if router_id not in self._routers:
            folder = statedir.RouterFolder(self._base, router_id)
            self._routers[router_id] = _Router(self.backend, folder)
        return self._routers[router_id]

    @contextlib.contextmanager
    def _session(self, router: _Router) -> Iterator[None]:
        with _failures.as_failure(self.backend.name), router.control.session():
            yield

    def _converge(
        self,
        router: _Router,
        placement: protocols.Placement,
        connections: Connections,
        may_adopt: bool,
    ) -> protocols.Outcome:
        control, settings = router.control, self._settings(self._reloads)
        router.events.begin_pass(connections, control.owner)
        is_adopted = (
            may_adopt
            and router.process.is_current(placement.namespace, settings)
            and control.attach()
        )
        # Nothing has changed yet, so a template error does no harm here.
        wanted, refused, changes = self._choose(
            router, connections, is_adopted
        )
        if not is_adopted:
            self._restart(router, placement, settings, wanted)
            changes = _backend.diff(wanted, {})
        changes = dataclasses.replace(changes, reset=_take_resets(router))
        outcome = control.load(wanted, changes)
        refused |= outcome.refused
        running = [r for r in wanted if r.connection.id not in refused]
        connections = [each.connection for each in running]
        outcome = _end_stalls(router, wanted, connections, outcome)
        check = _check_pfs(router, connections)
        redial = router.redial.step(
            self._responders(running), placement, outcome, time.monotonic()
        )
        router.to_end |= redial.give_up
        waits = _initiate(
            router, running if placement.reachable else [], redial.initiate
        )
        waits += check.waits + [
            wait
            for wait in (outcome.look_again, redial.look_again)
            if wait is not None
        ]
        outcome = dataclasses.replace(
            outcome,
            up=outcome.up - check.unproven,
            refused=refused,
            look_again=min(waits, default=None),
        )
        return router.diagnosis.complete(
            outcome, connections, control.children(), time.monotonic()
        )

    def _responders(self, running: Sequence[_backend.Rendered]) -> set[str]:
        """Name the response-only connections that may call their peers."""
        if not self._conf.ipsec.response_only_reconnect:
            return set()
        return {
            each.connection.id
            for each in running
            if not each.connection.initiates
            and not each.connection.tunnel.peer.is_dynamic
        }

    def _choose(
        self, router: _Router, connections: Connections, is_running: bool
    ) -> tuple[Sequence[_backend.Rendered], dict[str, str], _backend.Changes]:
        """Give what is to run, why the rest cannot, and what must change."""
        rendered, refused = self._render(router, connections)
        loaded = router.control.loaded()

        def is_loaded(each: model.SiteConnection) -> bool:
            sas = rendered[each.id].digests.sas
            return each.id in loaded and bool(loaded[each.id].sas & sas)

        candidates = (each for each in connections if each.id in rendered)
        ranked = keys.by_precedence(candidates, is_loaded)
        refused |= keys.clashes(ranked, self.backend.key_scope)
        ranked = [each for each in ranked if each.id not in refused]
        if keys.main_mode_clashes(ranked):
            # Earlier releases loaded them all. The one that works stays.
            up = router.control.up() if is_running else frozenset()
            ranked.sort(key=lambda c: (c.id not in up, not is_loaded(c)))
            refused |= keys.main_mode_clashes(ranked)
        wanted = self.backend.share(
            [each for id_, each in rendered.items() if id_ not in refused]
        )
        return wanted, refused, _backend.diff(wanted, loaded)

    def _render(
        self, router: _Router, connections: Connections
    ) -> tuple[dict[str, _backend.Rendered], dict[str, str]]:
        """Reuse what is unchanged, since a large connection is costly."""
        salt = router.process.folder.salt()
        earlier, router.renderings = router.renderings, {}
        rendered, refused = {}, {}
        for each in connections:
            source = each, each.template_fields, self._reloads
            known, result = earlier.get(each.id, (None, ""))
            if known != source:
                result = self.backend.render(each, salt)
            router.renderings[each.id] = source, result
            if isinstance(result, str):
                refused[each.id] = result
            else:
                rendered[each.id] = result
        return rendered, refused

    def _restart(
        self,
        router: _Router,
        placement: protocols.Placement,
        settings: bytes,
        wanted: Sequence[_backend.Rendered],
    ) -> None:
        if router.process.folder.path.name not in _trial.ROUTER_IDS:
            self._check.require()
        router.initiators = {}
        router.redial.daemon_starts()
        router.pfs_check.daemon_starts()
        router.events.daemon_restarts()
        control, namespace = router.control, placement.namespace
        launch = functools.partial(control.launch, namespace, settings, wanted)
        router.process.restart(namespace, settings, launch, control.connect)
        control.attach()
        if self.backend.flushes_policies:
            placement.mend()


def _take_resets(router: _Router) -> frozenset[str]:
    asked = frozenset(router.to_reset)
    router.to_reset -= asked
    for id_ in asked:
        router.events.note_reset(id_)
    ending, router.to_end = asked | router.to_end, set()
    for id_ in ending:
        router.initiators.pop(id_, None)
        router.events.forget_cause(id_)
    return ending


def _end_stalls(
    router: _Router,
    wanted: Sequence[_backend.Rendered],
    running: Connections,
    outcome: protocols.Outcome,
) -> protocols.Outcome:
    step = router.stalls.step(
        running, outcome.up, router.events.cause, time.monotonic()
    )
    if not step.end:
        return outcome
    for id_ in step.hurry:
        router.initiators.pop(id_, None)
    changes = _backend.Changes(frozenset(), frozenset(), reset=step.end)
    outcome = router.control.load(wanted, changes)
    # An SA that is closing may still be listed.
    return dataclasses.replace(outcome, up=outcome.up - step.end)


def _check_pfs(router: _Router, connections: Connections) -> _pfs_check.Step:
    control, events = router.control, router.events
    step = router.pfs_check.step(
        connections, control.children(), events.cause, time.monotonic()
    )
    events.note_rekeys(step.rekey, step.pending)
    for child in step.rekey.values():
        control.rekey(child)
    # Any further SA of that IKE SA has to negotiate PFS from the start.
    for child in step.end.values():
        control.end_child(child)
    return step


def _initiate(
    router: _Router, running: Sequence[_backend.Rendered], responders: Set[str]
) -> list[float]:
    """A changed connection gets a new initiator, which has no backoff yet."""
    earlier, router.initiators = router.initiators, {}
    for each in running:
        if each.connection.initiates or each.connection.id in responders:
            known, initiator = earlier.get(each.connection.id, (None, None))
            if known != each:
                initiator = router.control.initiator(each)
            router.initiators[each.connection.id] = each, initiator
    return router.control.initiate(list(router.initiators.values()))
