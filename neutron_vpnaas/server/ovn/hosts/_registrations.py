"""Keeping new routers off an agent, and retiring an agent.

Neutron lets nobody disable an OVN agent, and deletes the whole chassis with
one.
"""

from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.plugins import directory

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import _placement
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server.ovn.hosts import _reach
from neutron_vpnaas.server.ovn.hosts import liveness

Resource = dict[str, Any]


class Registrations:
    """The caller has checked the policy, and gives an admin's context."""

    def all(self, context: Context) -> list[Resource]:
        listed = directory.get_plugin().get_agents(
            context, {"agent_type": [constants.OVN_AGENT_TYPE]}
        )
        return _describe(context, sorted(listed, key=lambda a: a["host"]))

    def one(self, context: Context, agent_id: str) -> Resource:
        agent = directory.get_plugin().get_agent(context, agent_id)
        if agent["agent_type"] != constants.OVN_AGENT_TYPE:
            raise exceptions.InvalidVPNAgent(agent_id=agent_id)
        return _describe(context, [agent])[0]

    def set_enabled(
        self, context: Context, agent_id: str, enabled: bool
    ) -> Resource:
        found = self.one(context, agent_id)
        _set_enabled(context, agent_id, enabled)
        return found | {"enabled": enabled}

    def retire(self, context: Context, agent_id: str) -> None:
        found = self.one(context, agent_id)
        if found["routers"] or found["alive"]:
            why = (
                "it still has routers. Drain it first"
                if found["routers"]
                else "it is alive, and would register again. Stop it first"
            )
            raise exceptions.VPNAgentInUse(agent_id=agent_id, why=why)
        # A silent agent may return, so one that is disabled stays so.
        liveness.forget(agent_id)


def _describe(context: Context, agents: list[Resource]) -> list[Resource]:
    with db_api.CONTEXT_WRITER.using(context) as session:
        disabled = _placement.disabled_agents(session)
        routers = bindings.router_counts(session)
    watched = _reach.watched(liveness.agents())
    return [
        {name: agent[name] for name in ("id", "host", "alive")}
        | {
            "enabled": agent["id"] not in disabled,
            "routers": routers.get(agent["id"], 0),
            "quick_failover": agent["id"] in watched,
        }
        for agent in agents
    ]


@retried
def _set_enabled(context: Context, agent_id: str, enabled: bool) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        _placement.set_enabled(session, agent_id, enabled)
