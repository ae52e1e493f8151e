"""What an operator can ask about the agents of routers."""

from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from oslo_utils import timeutils

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.ovn.hosts import _eligibility
from neutron_vpnaas.server.ovn.hosts import _reach
from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.server.ovn.hosts import moves
from neutron_vpnaas.server.ovn.hosts import placement
from neutron_vpnaas.server.ovn.hosts import ports
from neutron_vpnaas.server.status import agent_down

Resource = dict[str, Any]


class Operations:
    """The caller has checked the policy, and gives an admin's context."""

    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured
        self._placement = placement.Placement()

    def routers_of(self, context: Context, agent_id: str) -> list[Resource]:
        if not (router_ids := _bound_routers(context, agent_id)):
            directory.get_plugin().get_agent(context, agent_id)
            return []
        l3 = directory.get_plugin(plugin_constants.L3)
        return list(l3.get_routers(context, filters={"id": router_ids}))

    def agents_of(self, context: Context, router_id: str) -> list[Resource]:
        with db_api.CONTEXT_WRITER.using(context) as session:
            agent_id = bindings.agent_of(session, router_id)
        agents = directory.get_plugin().get_agents(
            context, {"agent_type": [constants.OVN_AGENT_TYPE]}
        )
        return [agent for agent in agents if agent["id"] == agent_id]

    def add(self, context: Context, agent_id: str, router_id: str) -> None:
        self._bring(context, agent_id, router_id, may_take=False)

    def move(self, context: Context, agent_id: str, router_id: str) -> None:
        self._bring(context, agent_id, router_id, may_take=True)

    def remove(self, context: Context, agent_id: str, router_id: str) -> None:
        hosts = ports.hosts(context, router_id)
        if not _unbind(context, router_id, agent_id):
            _vpn_agent(context, agent_id)
            return
        moves.dismiss(context, router_id, hosts)
        agent_down.mark_down(context, self._providers, [router_id])

    def drain(
        self, context: Context, agent_id: str
    ) -> tuple[dict[str, str], moves.Failures]:
        """Give the new agent of each router, or why it has stayed."""
        if not _bound_routers(context, agent_id):
            _vpn_agent(context, agent_id)
        agents = _reach.agents_after_asking(context, agent_id)
        others = [a for a in _reach.usable(agents) if a.id != agent_id]
        plan, homeless = self._placement.spread(context, [agent_id], others)
        stranded = _reach.stranded(context, agents, [agent_id])
        failures = stranded | moves.carry_out(
            moves.Move(*each) for each in plan if each[0] not in stranded
        )
        moved = {id_: new.id for id_, _, new in plan if id_ not in failures}
        return moved, failures | dict.fromkeys(
            homeless, "no other live agent can take it"
        )

    def _bring(
        self, context: Context, agent_id: str, router_id: str, may_take: bool
    ) -> None:
        agent = _vpn_agent(context, agent_id)
        with db_api.CONTEXT_WRITER.using(context) as session:
            router = neutron_facts.router(session, router_id)
            has_vpn = usage.service_on_router(session, router_id)
            current = bindings.agent_of(session, router_id)
            rules = _eligibility.Eligibility(session, may_be_disabled=True)
            unfit = rules.obstacles(router, [agent])
        if not has_vpn and may_take:
            raise exceptions.RouterIsNotVPNExternal(router_id=router_id)
        if not has_vpn or current == agent_id:
            return
        if current and not may_take:
            raise exceptions.RouterHostedByVPNAgent(
                router_id=router_id, agent_id=current
            )
        if may_take and not agent.alive:
            why: str | None = "that agent is dead"
        elif may_take and _is_unreachable(agent_id):
            why = "BFD has lost that agent's host"
        elif unfit:
            why = unfit[agent_id]
        else:
            move = moves.Move(router_id, current, agent)
            why = moves.carry_out([move]).get(router_id)
        if why:
            raise exceptions.RouterSchedulingFailed(
                router_id=router_id, agent_id=agent_id, why=why
            )


def _vpn_agent(context: Context, agent_id: str) -> liveness.Agent:
    if agent := liveness.agent(agent_id):
        return agent
    # This raises if there is no such agent of any type.
    directory.get_plugin().get_agent(context, agent_id)
    raise exceptions.InvalidVPNAgent(agent_id=agent_id)


def _is_unreachable(agent_id: str) -> bool:
    lost = _reach.unreachable(liveness.seen_agents())
    return any(agent.id == agent_id for agent in lost)


def _bound_routers(context: Context, agent_id: str) -> list[str]:
    with db_api.CONTEXT_WRITER.using(context) as session:
        return list(session.scalars(bindings.routers_of([agent_id])))


@retried
def _unbind(context: Context, router_id: str, agent_id: str) -> bool:
    with db_api.CONTEXT_WRITER.using(context) as session:
        neutron_facts.lock_router(session, router_id)
        if bindings.agent_of(session, router_id) != agent_id:
            return False
        bindings.unbind(session, router_id)
        if gateway := bindings.gateway(session, router_id):
            gateway.unbound_at = timeutils.utcnow()
        return True
