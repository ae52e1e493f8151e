"""What the agents' BFD sessions mean for placing and moving routers."""

from collections.abc import Collection
from collections.abc import Sequence
import dataclasses

from neutron_lib.context import Context
from neutron_lib.db import api as db_api

from neutron_vpnaas.db import bindings
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.wire import _bfd

Agents = Sequence[liveness.Agent]

_PATIENCE = 5.0


def unreachable(agents: Agents) -> dict[liveness.Agent, bool]:
    """Give the agents whose hosts BFD has lost, and whether that is sure."""
    lost = _bfd.unreachable(
        {each.chassis: each.view for each in agents if each.view},
        {each.chassis for each in agents if each.alive},
    )
    return {a: lost[a.chassis] for a in agents if a.chassis in lost}


def usable(agents: Agents) -> list[liveness.Agent]:
    """Neutron lists the agent of a crashed host as alive for a while."""
    lost = unreachable(agents)
    return [each for each in agents if each.alive and each not in lost]


def watched(agents: Agents) -> set[str]:
    """Name the agents whose crash another live agent would report."""
    witnesses = {a.chassis: a.view for a in usable(agents) if a.view}
    return {
        each.id
        for each in agents
        if each.view
        for peer in each.view.peers & witnesses.keys()
        if each.chassis in witnesses[peer].up
    }


def agents_after_asking(context: Context, agent_id: str) -> Agents:
    """Find out now whether this agent is cut off, before it counts as dead."""
    suspect = _still_seen(agent_id)
    if (
        suspect is None
        or notifier.answers(context, suspect.host, _PATIENCE)
        # If the host has just crashed, BFD has lost it during the call.
        or _still_seen(agent_id) is None
        or liveness.controller_answers(suspect, _PATIENCE)
    ):
        return liveness.agents()
    return [
        dataclasses.replace(a, is_cut_off=True) if a.id == agent_id else a
        for a in liveness.agents()
    ]


def _still_seen(agent_id: str) -> liveness.Agent | None:
    agents = liveness.agents()
    found = (each for each in agents if each.id == agent_id)
    return next(found) if agent_id in watched(agents) else None


def stranded(
    context: Context, agents: Agents, among: Collection[str]
) -> dict[str, str]:
    """Say why, for each router of these agents that must not move by itself.

    A host that has lost only its management network keeps its ports and its
    daemons, and cannot tell that from an outage of the control plane.
    """
    still_seen = watched(agents).intersection(among)
    found = {}
    with db_api.CONTEXT_WRITER.using(context) as session:
        for agent in agents:
            if agent.is_cut_off and agent.id in still_seen:
                for id_ in session.scalars(
                    bindings.routers_of([agent.id])
                ).all():
                    gateway = bindings.gateway(session, id_)
                    port_id = gateway.gw_port_id if gateway else None
                    if port_id and liveness.has_claimed(agent, port_id):
                        found[id_] = (
                            f"{agent.host} does not answer, but BFD still "
                            "sees it, so it may still use the public "
                            "address. Mend its management network, or power "
                            "it off"
                        )
    return found
