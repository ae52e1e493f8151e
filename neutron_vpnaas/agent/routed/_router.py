"""One router's route-based tunnels, and the BGP in them."""

from collections.abc import Sequence
from collections.abc import Set
import dataclasses
import logging
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.routed import _bird
from neutron_vpnaas.agent.routed import _bird_conf
from neutron_vpnaas.agent.routed import _bird_events
from neutron_vpnaas.agent.routed import _layout
from neutron_vpnaas.agent.routed import _sessions
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import routed

LOG = logging.getLogger(__name__)

# A tunnel keeps its routes for this long without an SA, since a peer may close
# an SA just before it replaces it.
GRACE = 0.5
# The peer has this long to change its routes once a session has ended.
_FAREWELL = 0.2

Verdicts = dict[str, _sessions.Verdict]


class Router:
    def __init__(
        self,
        folder: statedir.RouterFolder,
        watcher: _bird_events.Watcher,
        userspace_esp: bool,
    ) -> None:
        self._folder, self._userspace_esp = folder, userspace_esp
        self.bird = _bird.Bird(folder, watcher)
        # This file tells a later agent which namespace it has to clear.
        self._note = folder.path / "namespace"
        self._namespace, self._layout = "", routed.EMPTY
        # The connections that the layout has tunnels for, once it is written.
        self._running: list[_layout.Routed] | None = None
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
                layout = _layout.of(this, self._userspace_esp)
                if statedir.read(self._note) != namespace.encode():
                    self._folder.create()
                    statedir.write(self._note, namespace.encode())
                routed.prepare(namespace, layout)
                self._layout, self._prepared = layout, wanted
                self._running = [
                    (connection, routing)
                    for connection, routing in _layout.routed(this.router)
                    if connection.id not in this.refused
                ]

    def follow(self, outcome: protocols.Outcome) -> protocols.Outcome:
        """Use the tunnels that have SAs, and add BGP's part to the outcome."""
        if self._running is None:
            return outcome
        now = time.monotonic()
        waits = [outcome.look_again, *self._use(outcome.up, now)]
        verdicts = self._run_bgp([c for c, r in self._running if r.bgp], now)
        waits += [verdict.look_again for verdict in verdicts.values()]
        return dataclasses.replace(
            _with_verdicts(outcome, verdicts),
            look_again=min((w for w in waits if w is not None), default=None),
        )

    def keep_only(self, ids: Set[str]) -> None:
        """Take the traffic off all other tunnels, before their SAs end."""
        if not (leaving := self._lost_at.keys() - ids):
            return
        with _failures.as_failure("BIRD"):
            for tunnel in self._tunnels():
                if tunnel.connection.id in leaving & self._judges.keys():
                    self.bird.tell(
                        f"disable {_bird_conf.session_name(tunnel)}"
                    )
        time.sleep(_FAREWELL)
        self._lost_at = {k: v for k, v in self._lost_at.items() if k in ids}
        self._route()

    def remove(self) -> None:
        self.bird.stop()
        with _failures.as_failure("cannot remove its route-based tunnels"):
            namespace = statedir.read(self._note).decode() or self._namespace
            if namespace and namespaces.path(namespace).exists():
                routed.clear(namespace)
            self._folder.remove()

    def _tunnels(self) -> list[model.RoutedTunnel]:
        return [t for _, r in self._running or () for t in r.tunnels]

    def _use(self, up: Set[str], now: float) -> list[float]:
        earlier, self._lost_at, waits = self._lost_at, {}, []
        for id_ in (tunnel.connection.id for tunnel in self._tunnels()):
            if id_ in up:
                self._lost_at[id_] = None
            elif id_ in earlier:
                lost_at = earlier[id_] or now
                if now < lost_at + GRACE:
                    self._lost_at[id_] = lost_at
                    waits.append(lost_at + GRACE - now)
        self._route()
        return waits

    def _route(self) -> None:
        # A tunnel that is back within its grace is written again too, since a
        # new charon makes a new device for user-space ESP.
        if self._lost_at != self._used:
            devices = [
                _layout.device(tunnel, self._userspace_esp)
                for tunnel in self._tunnels()
                if tunnel.connection.id in self._lost_at
            ]
            self._used = None
            with _failures.as_failure("cannot route into its tunnels"):
                routed.use(self._namespace, self._layout, devices)
            self._used = self._lost_at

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
                # BIRD disables a session whose address left before its start.
                if session.state == "Down":
                    self.bird.tell(f"enable {name}")
                verdicts[id_] = judge.verdict(session, routing.bgp, now)
                if verdicts[id_].reload:
                    self.bird.ask_again_for_routes(name)
        return verdicts


def _with_verdicts(
    outcome: protocols.Outcome, verdicts: Verdicts
) -> protocols.Outcome:
    # After a failed pass, the outcome still has the last verdicts.
    causes = {
        k: v for k, v in outcome.causes.items() if v not in _sessions.CAUSES
    }
    seen = dict(outcome.seen)
    for id_ in verdicts.keys() & outcome.up:
        verdict = verdicts[id_]
        # What the IKE daemon says of a tunnel that works comes first.
        if verdict.cause and not (verdict.has_routes and id_ in causes):
            causes[id_], seen[id_] = verdict.cause, verdict.seen
    routeless = {id_ for id_, each in verdicts.items() if not each.has_routes}
    return dataclasses.replace(
        outcome, causes=causes, seen=seen, routeless=outcome.up & routeless
    )
