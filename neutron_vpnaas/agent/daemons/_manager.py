"""Runs an IKE daemon for each router, through any backend."""

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
from concurrent import futures
import contextlib
import dataclasses
import functools
import pathlib

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _router
from neutron_vpnaas.agent.daemons import _selection
from neutron_vpnaas.agent.daemons import _trial
from neutron_vpnaas.agent.daemons import host
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.privileged import namespaces

Connections = Sequence[model.SiteConnection]


_Router = _router.Router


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
        # The totals of stopped daemons, until they have been asked for.
        self._last_usage: dict[str, Mapping[str, model.Usage]] = {}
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

    @contextlib.contextmanager
    def starting(self, router_id: str, namespace: str) -> Iterator[None]:
        router = self._router(router_id)
        # A daemon that reads its connections from files would start tunnels
        # before their leak filter is in place.
        if (
            self.backend.has_keys_on_disk
            or router.process.folder.path.exists()
            or not namespaces.path(namespace).exists()
        ):
            yield
            return

        def start() -> None:
            settings = self._settings(self._reloads)
            placement = protocols.Placement(namespace, reachable=False)
            with self._session(router):
                self._restart(router, placement, settings, ())

        router.is_starting = True
        try:
            with futures.ThreadPoolExecutor(1, "vpn-starter") as thread:
                started = thread.submit(start)
                yield
        finally:
            router.is_starting = False
        started.result()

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
                    lambda: self._select(router, connections, True).wanted,
                )
        except protocols.Failure as failure:
            if force:
                with _failures.as_failure(f"cannot stop {self.backend.name}"):
                    router.process.cut_off(failure)
        router.count()

    def observe(self, router_id: str) -> frozenset[str]:
        router = self._router(router_id)
        if router.is_starting:
            return frozenset()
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
            owner = router.twins.get(connection.id, connection.id)
            found = router.control.inspect(
                dataclasses.replace(connection, id=owner)
            )
        events = router.events.events(connection.id)
        return dataclasses.replace(found, events=events)

    def usage(self, router_id: str) -> Mapping[str, model.Usage]:
        if last := self._last_usage.pop(router_id, None):
            return last
        router = self._routers.get(router_id)
        return router.totals.usage if router else {}

    def reset(self, router_id: str, connection_id: str) -> None:
        if router := self._routers.get(router_id):
            router.to_reset.add(connection_id)

    def renew(self, router_id: str, connection_id: str) -> None:
        self._router(router_id).renew(connection_id)

    def revoked(self, router_id: str) -> Sequence[model.Pair]:
        return self._router(router_id).control.revoked()

    def stop(self, router_id: str) -> None:
        router = self._router(router_id)
        with contextlib.suppress(protocols.Failure), self._session(router):
            router.control.close(router.is_hung)
        router.count()
        if router.totals.usage and router_id not in _trial.ROUTER_IDS:
            self._last_usage[router_id] = router.totals.usage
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
        is_adopted = (
            may_adopt
            and router.process.is_current(placement.namespace, settings)
            and control.attach()
        )
        given = (
            *(connections, self._reloads, placement.reachable),
            *(placement.refused, placement.active_responders),
        )
        if not is_adopted:
            router.quiet.forget()
        if outcome := router.unchanged_outcome(given):
            # This puts the file back if it has been lost.
            router.process.folder.salt()
            return outcome
        # Nothing has changed yet, so a template error does no harm here.
        selection = self._select(router, connections, is_adopted)
        is_adopted = is_adopted and control.can_take(selection.connections)
        loaded = {each.id: each for each in selection.connections}
        router.events.begin_pass(
            [loaded.get(each.id, each) for each in connections], control.owner
        )
        if not is_adopted:
            self._restart(router, placement, settings, selection.wanted)
            changes = dataclasses.replace(
                _backend.diff(selection.wanted, {}),
                unloaded=selection.changes.unloaded,
                incomplete=selection.changes.incomplete,
            )
            selection = dataclasses.replace(selection, changes=changes)
        outcome = router.run(
            selection, placement, self._conf.ipsec.response_only_reconnect
        )
        router.quiet.note(connections, outcome)
        return outcome

    def _select(
        self, router: _Router, connections: Connections, is_running: bool
    ) -> _selection.Selection:
        # This also makes the folder, in which the secrets may be saved.
        salt = router.process.folder.salt()
        return router.selector.select(
            router.secrets.complete(connections),
            salt,
            self._reloads,
            router.control.loaded(),
            router.control.up if is_running else frozenset,
        )

    def _restart(
        self,
        router: _Router,
        placement: protocols.Placement,
        settings: bytes,
        wanted: Sequence[_backend.Rendered],
    ) -> None:
        if router.process.folder.path.name not in _trial.ROUTER_IDS:
            self._check.require()
        router.daemon_starts()
        control, namespace = router.control, placement.namespace

        def launch() -> None:
            router.count()
            router.totals.daemon_starts()
            control.launch(namespace, settings, wanted)

        router.process.restart(namespace, settings, launch, control.connect)
        control.attach()
        if self.backend.flushes_policies:
            placement.mend()
