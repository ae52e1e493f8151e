"""Choosing an agent for each router."""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import itertools
import time

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log
from oslo_utils import importutils

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.ovn.hosts import _eligibility
from neutron_vpnaas.server.ovn.hosts import _reach
from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.server.ovn.hosts import ports
from neutron_vpnaas.server.ovn.hosts import scheduler

LOG = log.getLogger(__name__)

# The search for routers without an agent reads all gateways. So the more
# agents resync, the more of their resyncs share one search.
_SEARCHES_IN_A_ROUND = 10
# Each of many workers sees few resyncs, so a result also lasts only this long.
_SEARCH_LIFETIME = 30.0


class Placement:
    def __init__(self) -> None:
        self._scheduler: scheduler.Scheduler = importutils.import_object(
            cfg.CONF.vpn_scheduler_driver
        )
        self._unplaced: list[str] = []
        self._offers = itertools.count()
        self._searched_at = time.monotonic()

    def place(self, context: Context, router: neutron_facts.Router) -> str:
        """Bind the router for a new service, and return the agent's host."""
        liveness.ping()
        return self._place(context, router, liveness.agents())

    @retried
    def _place(
        self,
        context: Context,
        router: neutron_facts.Router,
        agents: Sequence[liveness.Agent],
    ) -> str:
        with db_api.CONTEXT_WRITER.using(context) as session:
            neutron_facts.lock_router(session, router.id)
            # Older releases left a binding behind with the last service.
            bound = ports.bound_hosts(session, router.id, agents)
            if bound and usage.service_on_router(session, router.id):
                return min(bound)
            bindings.unbind(session, router.id)
            live = _reach.usable(agents)
            load = bindings.router_counts(session)
            rules = _eligibility.Eligibility(session)
            if not (chosen := self._choose(rules, load, router, live)):
                _log_obstacles(router, live, rules)
                raise exceptions.RouterReschedulingFailed(router_id=router.id)
            bindings.bind(session, router.id, chosen.id)
            return chosen.host

    @retried
    def spread(
        self,
        context: Context,
        old_agent_ids: Iterable[str],
        agents: Sequence[liveness.Agent],
    ) -> tuple[list[tuple[str, str, liveness.Agent]], list[str]]:
        """Plan (router, old agent, new one), and name the routers left."""
        plan, homeless = [], []
        by_id = {agent.id: agent for agent in agents}
        with db_api.CONTEXT_WRITER.using(context) as session:
            load = bindings.router_counts(session)
            rules = _eligibility.Eligibility(session)
            for old in old_agent_ids:
                for id_ in session.scalars(bindings.routers_of([old])).all():
                    router = neutron_facts.router(session, id_)
                    if chosen := self._choose(rules, load, router, agents):
                        load[chosen.id] = chosen.routers + 1
                        rules.note_choice(id_, chosen.id)
                        plan.append((id_, old, by_id[chosen.id]))
                    else:
                        homeless.append(id_)
        return plan, homeless

    def _choose(
        self,
        rules: _eligibility.Eligibility,
        load: Mapping[str, int],
        router: neutron_facts.Router,
        agents: Sequence[liveness.Agent],
    ) -> scheduler.Candidate | None:
        unfit = rules.obstacles(router, agents)
        candidates = [
            scheduler.Candidate(a.id, a.host, a.zones, load.get(a.id, 0))
            for a in agents
            if a.id not in unfit
        ]
        zones = router.zone_hints or cfg.CONF.default_availability_zones
        return self._scheduler.choose(candidates, zones)

    def offer_routers(self, context: Context, host: str) -> None:
        if not (agents := ports.agents_on(host)):
            return
        try:
            caller = max(agents, key=lambda agent: agent.alive)
            if cfg.CONF.vpn_auto_schedule and caller.alive:
                self._take_unplaced(context, caller)
            ports.fetch_ports(context, [agent.id for agent in agents], host)
        except Exception:
            # The agent's other routers must not wait for this.
            LOG.exception("Could not move VPN routers to %s", host)

    @retried
    def _take_unplaced(self, context: Context, agent: liveness.Agent) -> None:
        sharing = max(liveness.count() // _SEARCHES_IN_A_ROUND, 1)
        is_old = time.monotonic() > self._searched_at + _SEARCH_LIFETIME
        if next(self._offers) % sharing == 0 or is_old:
            self._searched_at = time.monotonic()
            with db_api.CONTEXT_WRITER.using(context) as session:
                self._unplaced = bindings.unplaced_routers(session)
        for router_id in self._unplaced:
            with db_api.CONTEXT_WRITER.using(context) as session:
                neutron_facts.lock_router(session, router_id)
                if not bindings.unplaced_routers(session, router_id):
                    rest = (id_ for id_ in self._unplaced if id_ != router_id)
                    self._unplaced = list(rest)
                    continue
                router = neutron_facts.router(session, router_id)
                rules = _eligibility.Eligibility(session)
                if self._choose(rules, {}, router, [agent]):
                    bindings.bind(session, router_id, agent.id)
                    LOG.info("Router %s: VPN is on %s", router_id, agent.host)


def _log_obstacles(
    router: neutron_facts.Router,
    agents: Sequence[liveness.Agent],
    rules: _eligibility.Eligibility,
) -> None:
    """The tenant's error names no host, so the operator reads it here."""
    unfit = rules.obstacles(router, agents)
    reasons = [f"{a.host}: {unfit[a.id]}" for a in agents if a.id in unfit]
    if reasons:
        LOG.warning(
            "Router %s: no VPN agent takes it. %s",
            router.id,
            ". ".join(reasons),
        )
