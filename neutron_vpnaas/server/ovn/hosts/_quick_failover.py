"""Failing over on the verdict of BFD, long before agent_down_time is over."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import math
import time

from neutron_lib import context as neutron_context
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log

from neutron_vpnaas.db import bindings
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.ovn.hosts import _reach
from neutron_vpnaas.server.ovn.hosts import dead_agents
from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.server.status import agent_down

LOG = log.getLogger(__name__)

_RETRY_AFTER = 3.0
# A host that only one witness has lost gets this long to answer a call.
_CALL_TIMEOUT = 1.0

Move = Callable[[Context, dead_agents.DeadAgents, int], None]


class QuickFailover:
    def __init__(
        self,
        configured: providers.Providers,
        probe: Callable[[], None],
        move: Move,
    ) -> None:
        """`probe` raises while the control plane cannot carry out a move."""
        self._providers = configured
        self._probe = probe
        self._move = move
        self._tracker = dead_agents.DeadAgentTracker(cfg.CONF.agent_down_time)
        self._verdicts: dict[str, bool] = {}
        self._marked: set[str] = set()
        self._next_try = self._next_reminder = -math.inf

    def look(self, agents: Sequence[liveness.Agent]) -> None:
        """This costs no query while BFD has lost no host."""
        lost = _reach.unreachable(agents)
        verdicts = {agent.id: is_sure for agent, is_sure in lost.items()}
        is_news = verdicts != self._verdicts
        self._verdicts = verdicts
        self._marked &= verdicts.keys()
        if lost and (is_news or time.monotonic() >= self._next_try):
            try:
                self._act(neutron_context.get_admin_context(), agents, lost)
            finally:
                self._next_try = time.monotonic() + _RETRY_AFTER

    def _act(
        self,
        context: Context,
        agents: Sequence[liveness.Agent],
        lost: Mapping[liveness.Agent, bool],
    ) -> None:
        with db_api.CONTEXT_WRITER.using(context) as session:
            busy = set(bindings.router_counts(session))
        suspects = {a: is_sure for a, is_sure in lost.items() if a.id in busy}
        if not (gone := self._confirm(context, suspects)):
            return
        now = time.monotonic()
        level = log.WARNING if now >= self._next_reminder else log.DEBUG
        if fresh := sorted(gone.keys() - self._marked):
            level = log.WARNING
            hosts = ", ".join(gone[id_] for id_ in fresh)
            LOG.warning("BFD has lost %s, so its VPNs fail over", hosts)
            agent_down.mark_down(context, self._providers, None, fresh)
            self._marked.update(fresh)
        if level == log.WARNING:
            self._next_reminder = now + 2 * cfg.CONF.agent_down_time
        # Agents that are merely silent also count towards a mass failure.
        dead = busy & (gone.keys() | {a.id for a in agents if not a.alive})
        live = {agent.id for agent in _reach.usable(agents)}
        may_move = self._tracker.update(dead, live, dead, now).may_move
        found = dead_agents.DeadAgents(frozenset(gone), may_move)
        self._move(context, found, level)

    def _confirm(
        self, context: Context, suspects: Mapping[liveness.Agent, bool]
    ) -> dict[str, str]:
        """Give the host of each suspect that is really gone, by agent id."""
        if not (suspects and self._control_plane_works()):
            return {}
        gone = {
            agent.id: agent.host
            for agent, is_sure in suspects.items()
            if is_sure
            or not notifier.answers(context, agent.host, _CALL_TIMEOUT)
        }
        # A call also fails if the broker has gone away since the first probe.
        is_valid = all(suspects.values()) or self._control_plane_works()
        return gone if is_valid else {}

    def _control_plane_works(self) -> bool:
        try:
            self._probe()
        except Exception as error:
            LOG.warning(
                "BFD has lost a VPN host, but no VPN can move yet: %r", error
            )
            return False
        return True
