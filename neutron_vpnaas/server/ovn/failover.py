"""Noticing dead VPN agents, in the OVN maintenance worker."""

import time
from typing import Any

from futurist import periodics
from neutron_lib import context as neutron_context
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log

from neutron_vpnaas import constants
from neutron_vpnaas.db import bindings
from neutron_vpnaas.server import outages
from neutron_vpnaas.server import providers
from neutron_vpnaas.server import unserved
from neutron_vpnaas.server.ovn import liveness
from neutron_vpnaas.server.ovn import moves
from neutron_vpnaas.server.ovn import placement

LOG = log.getLogger(__name__)

# So many deaths, if they are the majority, point to the network instead.
_SUSPICIOUS_DEATHS = 3


class Failover:
    def __init__(
        self, configured: providers.Providers, ovn_client: Any
    ) -> None:
        self._providers = configured
        self._ovn_client = ovn_client
        self._placement = placement.Placement()
        self._control_plane = outages.ControlPlane.configured(_probe)
        self._next_round = float("-inf")
        self._silent: set[str] = set()
        self._judged: set[str] = set()
        self._absent_since: dict[str, float] = {}

    # A look at the agents costs no query, so it can be frequent.
    @periodics.periodic(spacing=0.5)
    def check_vpn_agents(self) -> None:
        has_lock = self._ovn_client._nb_idl.idl.has_lock
        agents = liveness.agents()
        if has_lock and agents:
            liveness.ping()
        silent = {agent.id for agent in agents if not agent.alive}
        is_news, self._silent = not silent <= self._silent, silent
        if is_news or time.monotonic() >= self._next_round:
            # Also without the lock, so as to be ready when it comes to us.
            is_settled = self._control_plane.is_settled()
            self._next_round = time.monotonic() + outages.probe_interval()
            if is_settled and has_lock:
                self._judge(neutron_context.get_admin_context())

    def _judge(self, context: Context) -> None:
        agents = liveness.agents()
        live = [agent for agent in agents if agent.alive]
        with db_api.CONTEXT_WRITER.using(context) as session:
            busy = set(bindings.router_counts(session))
        dead = busy & {agent.id for agent in agents if not agent.alive}
        dead |= self._long_absent(busy - {agent.id for agent in agents})
        is_news, self._judged = not dead <= self._judged, dead
        if not dead:
            return
        # Should a dead agent still report, we do not argue with it.
        statuses = unserved.HOPEFUL if is_news else [constants.PENDING_CREATE]
        unserved.mark_down(context, self._providers, None, dead, statuses)
        if not cfg.CONF.allow_automatic_vpnagent_failover:
            return
        if len(dead) >= _SUSPICIOUS_DEATHS and len(dead) > len(live):
            LOG.warning(
                "%d VPN agents are dead and only %d alive, which looks like "
                "a network fault. Drain those that are really gone",
                len(dead),
                len(live),
            )
            return
        plan, homeless = self._placement.spread(context, dead, live)
        failures = moves.carry_out(moves.Move(*each) for each in plan)
        failures |= dict.fromkeys(homeless, "no live agent can take it")
        for router_id, why in failures.items():
            LOG.log(
                log.WARNING if is_news else log.DEBUG,
                "Router %s: VPN was not moved off its dead agent: %s",
                router_id,
                why,
            )

    def _long_absent(self, absent: set[str]) -> set[str]:
        """A chassis is also absent while its ovn-controller restarts."""
        now = time.monotonic()
        self._absent_since = {
            id_: self._absent_since.get(id_, now) for id_ in absent
        }
        return {
            id_
            for id_, since in self._absent_since.items()
            if now - since >= cfg.CONF.agent_down_time
        }


def _probe() -> None:
    liveness.check_pings_arrive()
    outages.report_nothing()
