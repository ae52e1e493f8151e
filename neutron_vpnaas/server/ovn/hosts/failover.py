"""Noticing dead VPN agents, in the OVN maintenance worker."""

import threading
import time
from typing import Any

from futurist import periodics
from neutron_lib import context as neutron_context
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log

from neutron_vpnaas.db import _placement
from neutron_vpnaas.db import bindings
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.ovn.hosts import _quick_failover
from neutron_vpnaas.server.ovn.hosts import _reach
from neutron_vpnaas.server.ovn.hosts import dead_agents
from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.server.ovn.hosts import moves
from neutron_vpnaas.server.ovn.hosts import placement
from neutron_vpnaas.server.ovn.hosts import ports
from neutron_vpnaas.server.status import _expiry
from neutron_vpnaas.server.status import control_plane

LOG = log.getLogger(__name__)

# A look at the agents costs no query, so it can be frequent.
_LOOK_INTERVAL = 0.5
# The check may use this share of a CPU, so many agents make it rarer.
_MOST_CPU = 0.05
_LONGEST_PAUSE = 2.0


class Failover:
    def __init__(
        self, configured: providers.Providers, ovn_client: Any
    ) -> None:
        self._providers = configured
        self._ovn_client = ovn_client
        self._placement = placement.Placement()
        self._control_plane = control_plane.ControlPlane.configured(_probe)
        self._tracker = dead_agents.DeadAgentTracker(cfg.CONF.agent_down_time)
        self._expiry = _expiry.Expiry(configured)
        self._quick = _quick_failover.QuickFailover(
            configured, _probe, self._move
        )
        self._next_round = self._next_reminder = float("-inf")
        self._silent: set[tuple[str, bool]] = set()
        self._handled: frozenset[str] = frozenset()

    @periodics.periodic(spacing=1, run_immediately=True)
    def start(self) -> None:
        """Use a thread of our own, as Neutron's tasks can take minutes."""
        threading.Thread(
            name="vpn-failover", target=self._run, daemon=True
        ).start()
        raise periodics.NeverAgain

    def _run(self) -> None:
        while True:
            started = time.thread_time()
            liveness.views_changed.clear()
            try:
                self.check_vpn_agents()
            except Exception:
                LOG.exception("Cannot check the VPN agents")
                liveness.views_changed.wait(control_plane.probe_interval())
            pause = (time.thread_time() - started) / _MOST_CPU
            liveness.views_changed.wait(
                min(max(pause, _LOOK_INTERVAL), _LONGEST_PAUSE)
            )

    def check_vpn_agents(self) -> None:
        has_lock = liveness.has_lock(self._ovn_client)
        agents = liveness.seen_agents()
        if has_lock and agents:
            is_on = cfg.CONF.allow_automatic_vpnagent_failover
            if is_on:
                self._look_at_bfd(agents)
            liveness.announce_failover(is_on)
            liveness.ping()
        silent = {(a.id, a.is_cut_off) for a in agents if not a.alive}
        is_news, self._silent = not silent <= self._silent, silent
        if is_news or time.monotonic() >= self._next_round:
            # A worker without the lock probes too, to be ready if it gets it.
            is_settled = self._control_plane.is_settled()
            self._next_round = (
                time.monotonic() + control_plane.probe_interval()
            )
            if is_settled and has_lock:
                self._act(neutron_context.get_admin_context())

    def _look_at_bfd(self, agents: list[liveness.Agent]) -> None:
        """An error here must not stop the pings or the slower failover."""
        try:
            self._quick.look(agents)
        except Exception:
            LOG.exception("Cannot fail over on the verdict of BFD")

    def _act(self, context: Context) -> None:
        agents = liveness.agents()
        live = [agent for agent in agents if agent.alive]
        with db_api.CONTEXT_WRITER.using(context) as session:
            busy = set(bindings.router_counts(session))
        now = time.monotonic()
        found = self._tracker.update(
            busy,
            {agent.id for agent in live},
            {a.id for a in agents if not a.alive and not a.is_starting},
            now,
        )
        hosts = {agent.id: agent.host for agent in agents}
        # A replaced chassis can leave a dead agent behind on a live host.
        in_use = {agent.host for agent in live}
        self._expiry.run(
            context,
            {
                id_: None if hosts.get(id_) in in_use else hosts.get(id_)
                for id_ in found.dead
            },
        )
        _finish_moves(context, _reach.usable(agents))
        # A failover that stays impossible is logged only now and then.
        is_news = not found.dead <= self._handled or now >= self._next_reminder
        self._handled = found.dead
        if is_news:
            self._next_reminder = now + 2 * cfg.CONF.agent_down_time
        if found.dead and cfg.CONF.allow_automatic_vpnagent_failover:
            level = log.WARNING if is_news else log.DEBUG
            self._move(context, found, level)

    def _move(
        self,
        context: Context,
        found: dead_agents.DeadAgents,
        level: int,
    ) -> None:
        agents = liveness.seen_agents()
        live = _reach.usable(agents)
        if not found.may_move:
            LOG.log(
                level,
                "%d VPN agents are dead and only %d alive, which looks like "
                "a network fault. Drain those that are really gone",
                len(found.dead),
                len(live),
            )
            return
        plan, homeless = self._placement.spread(context, found.dead, live)
        stranded = _reach.stranded(context, agents, found.dead)
        failures = moves.carry_out(
            moves.Move(*each) for each in plan if each[0] not in stranded
        )
        failures |= dict.fromkeys(homeless, "no live agent can take it")
        failures |= stranded
        for router_id, why in failures.items():
            LOG.log(level, "Router %s: no VPN failover: %s", router_id, why)


def _finish_moves(context: Context, live: list[liveness.Agent]) -> None:
    """Bring over the ports that a killed server has left on a dead host."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        hosts = {agent.id: agent.host for agent in live}
        left = _placement.half_moved(session, hosts)
    for router_id in left:
        LOG.warning("Router %s: finishing the move of its VPN", router_id)
        try:
            for host in ports.hosts(context, router_id):
                notifier.routers_added(context, host, [router_id])
            ports.follow(context, router_id)
        except Exception:
            LOG.exception("Router %s: cannot move its VPN ports", router_id)


def _probe() -> None:
    liveness.check_pings_arrive()
    control_plane.report_nothing()
