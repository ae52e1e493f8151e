"""The work of a pass for route-based connections, around the IKE daemon's."""

from collections.abc import Sequence
import dataclasses
import logging
import pathlib
import time

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.routed import _bird
from neutron_vpnaas.agent.routed import _bird_conf
from neutron_vpnaas.agent.routed import _bird_control
from neutron_vpnaas.agent.routed import _layout
from neutron_vpnaas.agent.routed import _listing
from neutron_vpnaas.agent.routed import _sessions
from neutron_vpnaas.agent.routed import host
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import routed

LOG = logging.getLogger(__name__)

# A tunnel keeps its routes for this long without an SA, since a peer may close
# an SA just before it replaces it.
GRACE = 0.5

Verdicts = dict[str, _sessions.Verdict]


class RoutedStep:
    """It does nothing for a router that has no route-based connection."""

    def __init__(self, conf: cfg.ConfigOpts, daemon: protocols.Daemon) -> None:
        self._conf, self._daemon = conf, daemon
        base = pathlib.Path(conf.ipsec.config_base_dir).absolute()
        self._base = base / "routed"
        self._watcher = _bird_control.Watcher()
        self._routers: dict[str, _Router] = {}

    def start(self, wake: protocols.Wake) -> None:
        self._watcher.wake = wake

    def prepare(self, this: _steps.Pass) -> None:
        if _layout.routed(this.router):
            offered = host.capabilities(self._conf, self._daemon)
            refusals = _layout.refusals(this.router, offered)
            this.refused = {**dict(refusals), **this.refused}
            self._router(this.router.id).prepare(this)

    def follow(self, this: _steps.Pass) -> None:
        if _layout.routed(this.router):
            self._router(this.router.id).follow(this)
        elif not this.outcome.may_have_old_sas:
            self.remove(this.router.id)

    def close_sessions(self, router_id: str) -> None:
        if self._has(router_id):
            self._router(router_id).bird.stop()

    def remove(self, router_id: str) -> None:
        if self._has(router_id):
            self._router(router_id).remove()
            del self._routers[router_id]

    def existing(self) -> set[str]:
        return statedir.router_ids(self._base)

    def routes(
        self, router_id: str, connection: model.SiteConnection
    ) -> _listing.Listing:
        """List what BGP has learned and announced. This may overlap a pass."""
        routing = connection.routing
        if not (routing and routing.bgp and connection.enabled):
            return _listing.empty()
        if not (router := self._routers.get(router_id)):
            raise protocols.Failure("BIRD has not started yet")
        with _failures.as_failure("BIRD"), router.bird.control() as control:
            return _listing.of(connection, routing, control.ask)

    def _has(self, router_id: str) -> bool:
        return router_id in self._routers or (self._base / router_id).exists()

    def _router(self, router_id: str) -> "_Router":
        if router_id not in self._routers:
            self._routers[router_id] = _Router(
                statedir.RouterFolder(self._base, router_id),
                self._watcher,
                self._conf.strongswan.esp == "userspace",
            )
        return self._routers[router_id]


class _Router:
    def __init__(
        self,
        folder: statedir.RouterFolder,
        watcher: _bird_control.Watcher,
        userspace_esp: bool,
    ) -> None:
        self._folder, self._userspace_esp = folder, userspace_esp
        self.bird = _bird.Bird(folder, watcher)
        # This file tells a later agent which namespace it has to clear.
        self._note = folder.path / "namespace"
        self._namespace, self._layout = "", routed.EMPTY
        # The inputs of the last good calls of routed.prepare and routed.use.
        self._prepared: object = None
        self._used: object = None
        # By tunnel id, when it was first seen without its SA, or None if it
        # has one. A tunnel that carries nothing is left out.
        self._lost_at: dict[str, float | None] = {}
        self._judges: dict[str, _sessions.Judge] = {}
        self._retry = backoff.Backoff(first=0.5, cap=30)

    def prepare(self, this: _steps.Pass) -> None:
        namespace = self._namespace = this.namespace or ""
        with _failures.as_failure("cannot prepare its route-based tunnels"):
            # A namespace that was deleted and made anew has another inode.
            inode = namespaces.path(namespace).stat().st_ino
            facts = this.refused, this.own_subnets, this.gateway_mtu
            wanted = inode, this.router.enabled_connections, facts
            if this.recheck or wanted != self._prepared:
                self._prepared = self._used = None
                self._layout = _layout.of(this, self._userspace_esp)
                if statedir.read(self._note) != namespace.encode():
                    self._folder.create()
                    statedir.write(self._note, namespace.encode())
                routed.prepare(namespace, self._layout)
                self._prepared = wanted

    def follow(self, this: _steps.Pass) -> None:
        """Use the tunnels that have SAs, and add BGP's part to the outcome."""
        now, outcome = time.monotonic(), this.outcome
        running = [
            (connection, routing)
            for connection, routing in _layout.routed(this.router)
            if connection.id not in this.refused
        ]
        tunnels = [each for _, routing in running for each in routing.tunnels]
        waits = [outcome.look_again, *self._use(tunnels, outcome.up, now)]
        verdicts = self._run_bgp([c for c, r in running if r.bgp], now)
        waits += [verdict.look_again for verdict in verdicts.values()]
        this.outcome = dataclasses.replace(
            _with_verdicts(outcome, verdicts),
            look_again=min((w for w in waits if w is not None), default=None),
        )

    def remove(self) -> None:
        self.bird.stop()
        with _failures.as_failure("cannot remove its route-based tunnels"):
            namespace = statedir.read(self._note).decode() or self._namespace
            if namespace and namespaces.path(namespace).exists():
                routed.clear(namespace)
            self._folder.remove()

    def _use(
        self,
        tunnels: Sequence[model.RoutedTunnel],
        up: frozenset[str],
        now: float,
    ) -> list[float]:
        earlier, self._lost_at = self._lost_at, {}
        waits, devices = [], []
        for tunnel in tunnels:
            id_ = tunnel.connection.id
            lost_at = None if id_ in up else earlier.get(id_) or now
            if lost_at is not None:
                if id_ not in earlier or now >= lost_at + GRACE:
                    continue
                waits.append(lost_at + GRACE - now)
            self._lost_at[id_] = lost_at
            devices.append(_layout.device(tunnel, self._userspace_esp))
        # The SAs count too, since a new charon makes a new device for
        # user-space ESP.
        if (wanted := self._lost_at) != self._used:
            self._used = None
            with _failures.as_failure("cannot route into its tunnels"):
                routed.use(self._namespace, self._layout, devices)
            self._used = wanted
        return waits

    def _run_bgp(
        self, connections: Sequence[model.SiteConnection], now: float
    ) -> Verdicts:
        if not connections:
            self.bird.stop()
            return {}
        spared = self._layout["spared"]
        settings = _bird_conf.render(connections, spared, self._userspace_esp)
        try:
            sessions = self.bird.run(self._namespace, settings)
            verdicts = self._judge(connections, sessions, now)
        except (protocols.Failure, OSError) as failure:
            # The router's other connections are not to fail with it.
            wait = self._retry.next_delay()
            LOG.error(
                "Router %s: %s; trying again in %.1f s",
                *(self._folder.path.name, failure, wait),
            )
            failed = _sessions.Verdict(False, Cause.BGP_FAILED, "", wait)
            return {t.id: failed for c in connections for t in c.per_tunnel}
        self._retry.reset()
        return verdicts

    def _judge(
        self,
        connections: Sequence[model.SiteConnection],
        sessions: _bird.Sessions,
        now: float,
    ) -> Verdicts:
        earlier, self._judges, verdicts = self._judges, {}, {}
        for routing in (each.routing for each in connections):
            assert routing and routing.bgp
            for tunnel in routing.tunnels:
                id_, name = (
                    tunnel.connection.id,
                    _bird_conf.session_name(tunnel),
                )
                if id_ not in self._lost_at:
                    continue
                judge = earlier.get(id_) or _sessions.Judge(routing.bgp, now)
                self._judges[id_] = judge
                session = sessions.get(name, _sessions.NOT_LOADED)
                verdicts[id_] = judge.verdict(session, routing.bgp, now)
                if verdicts[id_].reload:
                    self.bird.ask_again_for_routes(name)
        return verdicts


def _with_verdicts(
    outcome: protocols.Outcome, verdicts: Verdicts
) -> protocols.Outcome:
    causes, seen = dict(outcome.causes), dict(outcome.seen)
    for id_ in verdicts.keys() & outcome.up:
        verdict = verdicts[id_]
        # What the IKE daemon says of a tunnel that works comes first.
        if verdict.cause and not (verdict.has_routes and id_ in causes):
            causes[id_], seen[id_] = verdict.cause, verdict.seen
    routeless = {id_ for id_, each in verdicts.items() if not each.has_routes}
    return dataclasses.replace(
        outcome, causes=causes, seen=seen, routeless=outcome.up & routeless
    )
