"""Where a bound router is. Its VPN ports follow that binding."""

from collections.abc import Iterable
from concurrent import futures
from typing import Any

from neutron_lib import context as neutron_context
from neutron_lib.api.definitions import portbindings
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import agent as agent_errors
from neutron_lib.plugins import directory
from oslo_log import log
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import bindings
from neutron_vpnaas.server.ovn.hosts import liveness

LOG = log.getLogger(__name__)

_MOST_OVERTAKINGS = 5


def routers_on(context: Context, host: str) -> sa.Select[Any]:
    if not (agents := agents_on(host)):
        _check_idle(context, host)
    return bindings.routers_for([agent.id for agent in agents], host)


def find_routers(context: Context, host: str) -> sa.Select[Any]:
    """Select the same as `routers_on`, in a way that indexes can answer."""
    if not (agent_ids := [agent.id for agent in agents_on(host)]):
        _check_idle(context, host)
    with db_api.CONTEXT_WRITER.using(context) as session:
        leaving = bindings.routers_with_ports_on(session, host, agent_ids)
    return bindings.routers_of(agent_ids, leaving)


def hosts(context: Context, router_id: str) -> set[str]:
    with db_api.CONTEXT_WRITER.using(context) as session:
        if not (agent_id := bindings.agent_of(session, router_id)):
            return set()
        return _hosts_of(session, router_id, liveness.agent(agent_id))


def bound_hosts(
    session: Session, router_id: str, agents: Iterable[liveness.Agent]
) -> set[str]:
    if not (agent_id := bindings.agent_of(session, router_id)):
        return set()
    agent = next((each for each in agents if each.id == agent_id), None)
    return _hosts_of(session, router_id, agent)


def _hosts_of(
    session: Session, router_id: str, agent: liveness.Agent | None
) -> set[str]:
    if agent:
        return {agent.host}
    # The ports remember the host while its chassis is away.
    return set(bindings.port_hosts(session, router_id).values()) - {""}


def agents_on(host: str) -> list[liveness.Agent]:
    return liveness.agents_on(host)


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

    strays = [port_id for port_id in current if current[port_id] != host]
    if not strays:
        return False
    liveness.make_bindable(host)
    # Traffic stops with the first port's move, and resumes with the last.
    with futures.ThreadPoolExecutor() as pool:
        list(pool.map(move, strays))
    return True


def fetch_ports(context: Context, agent_ids: list[str], host: str) -> None:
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
