"""Which agent hosts a router. Its VPN ports follow that binding."""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
from concurrent import futures
from typing import Any

from neutron_lib import context as neutron_context
from neutron_lib.api.definitions import portbindings
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import agent as agent_errors
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_log import log
from oslo_utils import importutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.ovn import liveness
from neutron_vpnaas.server.ovn import scheduler

LOG = log.getLogger(__name__)

_MOST_OVERTAKINGS = 5


class Placement:
    def __init__(self) -> None:
        self._scheduler: scheduler.Scheduler = importutils.import_object(
            cfg.CONF.vpn_scheduler_driver
        )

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
            bound = _bound_hosts(session, router.id, agents)
            if bound and usage.service_on_router(session, router.id):
                return min(bound)
            bindings.unbind(session, router.id)
            live = [agent for agent in agents if agent.alive]
            load = bindings.router_counts(session)
            if not (chosen := self._choose(load, router, live)):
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
            for old in old_agent_ids:
                for id_ in session.scalars(bindings.routers_of([old])).all():
                    router = neutron_facts.router(session, id_)
                    if chosen := self._choose(load, router, agents):
                        load[chosen.id] = chosen.routers + 1
                        plan.append((id_, old, by_id[chosen.id]))
                    else:
                        homeless.append(id_)
        return plan, homeless

    def _choose(
        self,
        load: Mapping[str, int],
        router: neutron_facts.Router,
        agents: Iterable[liveness.Agent],
    ) -> scheduler.Candidate | None:
        candidates = [
            scheduler.Candidate(a.id, a.host, a.zones, load.get(a.id, 0))
            for a in agents
        ]
        zones = router.zone_hints or cfg.CONF.default_availability_zones
        return self._scheduler.choose(candidates, zones)

    def offer_routers(self, context: Context, host: str) -> None:
        if not (agents := _agents_on(host)):
            return
        try:
            caller = max(agents, key=lambda agent: agent.alive)
            if cfg.CONF.vpn_auto_schedule and caller.alive:
                self._take_unplaced(context, caller)
            _fetch_ports(context, [agent.id for agent in agents], host)
        except Exception:
            # The agent's other routers must not wait for this.
            LOG.exception("Could not move VPN routers to %s", host)

    @retried
    def _take_unplaced(self, context: Context, agent: liveness.Agent) -> None:
        with db_api.CONTEXT_WRITER.using(context) as session:
            router_ids = bindings.unplaced_routers(session)
        for router_id in router_ids:
            with db_api.CONTEXT_WRITER.using(context) as session:
                neutron_facts.lock_router(session, router_id)
                if not bindings.unplaced_routers(session, router_id):
                    continue
                router = neutron_facts.router(session, router_id)
                if self._choose({}, router, [agent]):
                    bindings.bind(session, router_id, agent.id)
                    LOG.info("Router %s: VPN is on %s", router_id, agent.host)


def routers_on(context: Context, host: str) -> sa.Select[Any]:
    if not (agents := _agents_on(host)):
        _check_idle(context, host)
    return bindings.routers_for([agent.id for agent in agents], host)


def hosts(context: Context, router_id: str) -> set[str]:
    agents = liveness.agents()
    with db_api.CONTEXT_WRITER.using(context) as session:
        return _bound_hosts(session, router_id, agents)


def _bound_hosts(
    session: Session, router_id: str, agents: Iterable[liveness.Agent]
) -> set[str]:
    if not (agent_id := bindings.agent_of(session, router_id)):
        return set()
    known = {agent.host for agent in agents if agent.id == agent_id}
    # The ports remember the host while its chassis is away.
    return known or set(bindings.port_hosts(session, router_id).values()) - {
        ""
    }


def _agents_on(host: str) -> list[liveness.Agent]:
    # A replaced chassis can leave a dead namesake behind.
    return [agent for agent in liveness.agents() if agent.host == host]


def follow(context: Context, router_id: str) -> None:
    """Bring the ports to the router's agent, even if that changes."""
    for _ in range(_MOST_OVERTAKINGS):
        bound = hosts(context, router_id)
        if not (bound and _move_ports(context, router_id, min(bound))):
            return


def _move_ports(context: Context, router_id: str, host: str) -> bool:
    """Say whether any was elsewhere."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        current = bindings.port_hosts(session, router_id)

    def move(port_id: str) -> None:
        # A context holds a session, so threads cannot share one.
        directory.get_plugin().update_port(
            neutron_context.get_admin_context(),
            port_id,
            {"port": {portbindings.HOST_ID: host}},
        )

    # Traffic stops with the first port's move, and resumes with the last.
    with futures.ThreadPoolExecutor() as pool:
        strays = [port_id for port_id in current if current[port_id] != host]
        list(pool.map(move, strays))
    return bool(strays)


def _fetch_ports(context: Context, agent_ids: list[str], host: str) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        strays = bindings.routers_with_ports_elsewhere(
            session, agent_ids, host
        )
    for router_id in strays:
        try:
            follow(context, router_id)
        except Exception:
            LOG.exception("Router %s: cannot move its VPN ports", router_id)


def _check_idle(context: Context, host: str) -> None:
    """Refuse to tell an unknown host that it has nothing to run, if it has.

    A chassis drops out of the Southbound database while its ovn-controller
    restarts, and an empty reply would make the agent end its tunnels.
    """
    with db_api.CONTEXT_WRITER.using(context) as session:
        if bindings.host_has_ports(session, host):
            raise agent_errors.AgentNotFoundByTypeHost(
                agent_type=constants.OVN_AGENT_TYPE, host=host
            )
