"""The provider for routers that run on L3 agents."""

from collections.abc import Collection
from collections.abc import Iterable
import contextlib
import datetime
import json
from typing import Any

from neutron.db.models import agent as agent_models
from neutron.db.models import l3 as l3_models
from neutron.db.models import l3_attrs
from neutron.db.models import l3agent
from neutron_lib import constants
from neutron_lib.callbacks import events
from neutron_lib.callbacks import resources
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import agent as agent_errors
from neutron_lib.exceptions import vpn as errors
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.extensions.schema.parsers import Network
from neutron_vpnaas.server import guards
from neutron_vpnaas.server import neutron_facts

_Agent = agent_models.Agent
_Binding = l3agent.RouterL3AgentBinding
_Router = l3_models.Router
_MODES_WITHOUT_GATEWAYS = (
    constants.L3_AGENT_MODE_DVR,
    constants.L3_AGENT_MODE_DVR_NO_EXTERNAL,
)


class L3Driver:
    """Tunnels end on the router's own gateway, so nothing is built."""

    plugin_name = "vpnaas"

    def __init__(self, plugin: object) -> None:
        guards.on(
            resources.ROUTER_GATEWAY,
            events.BEFORE_DELETE,
            guards.lock_and_keep_router,
        )
        guards.on(resources.PORT, events.BEFORE_UPDATE, _keep_gateway_port)
        # Neutron publishes this only when `distributed` changes.
        guards.on(resources.ROUTER, events.BEFORE_UPDATE, guards.keep_router)

    def adding_service(
        self, context: Context, router: neutron_facts.Router, project_id: str
    ) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def removing_service(
        self, context: Context, router_id: str
    ) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def public_ports(self) -> sa.Subquery:
        return sa.select(
            _Router.id.label("router_id"), _Router.gw_port_id.label("port_id")
        ).subquery()

    def check_gateway(self, session: Session, router_id: str) -> None:
        if not neutron_facts.router(session, router_id).external_network_id:
            raise errors.RouterIsNotExternal(router_id=router_id)

    def check_networks(self, networks: Iterable[Network]) -> None:
        """The router carries any network of either IP version."""

    def update_routes(
        self, context: Context, router_id: str, *, may_add: bool
    ) -> None:
        """The default route already leads traffic to the tunnel."""

    def hosts(self, context: Context, router_id: str) -> set[str]:
        query = (
            sa.select(_Agent.host)
            .join(_Binding, _Binding.l3_agent_id == _Agent.id)
            .where(_Binding.router_id == router_id)
        )
        with db_api.CONTEXT_WRITER.using(context) as session:
            return set(session.scalars(query))

    def compute_hosts(self, context: Context, router_id: str) -> set[str]:
        query = sa.select(l3_attrs.RouterExtraAttributes.distributed)
        with db_api.CONTEXT_WRITER.using(context) as session:
            if not session.scalar(query.filter_by(router_id=router_id)):
                return set()
        routers = directory.get_plugin(plugin_constants.L3)
        return set(routers.get_hosts_to_notify(context, router_id))

    def offer_routers(self, context: Context, host: str) -> None:
        """A VPN goes wherever Neutron has put its router."""

    def routers_on(self, context: Context, host: str) -> sa.Select[Any]:
        with db_api.CONTEXT_WRITER.using(context) as session:
            agent = session.execute(
                sa.select(_Agent.id, _Agent.configurations).filter_by(
                    agent_type=constants.AGENT_TYPE_L3, host=host
                )
            ).first()
        if agent is None:
            raise agent_errors.AgentNotFoundByTypeHost(
                agent_type=constants.AGENT_TYPE_L3, host=host
            )
        mode = json.loads(agent.configurations).get(constants.L3_AGENT_MODE)
        if mode in _MODES_WITHOUT_GATEWAYS:
            return self.served_routers(()).where(sa.false())
        return self.served_routers(()).where(_Agent.id == agent.id)

    def served_routers(self, dead_agents: Collection[str]) -> sa.Select[Any]:
        return (
            sa.select(_Binding.router_id)
            .join(_Agent, _Agent.id == _Binding.l3_agent_id)
            .join(_Router, _Router.id == _Binding.router_id)
            .where(_Agent.admin_state_up, _Router.admin_state_up)
            .where(_Agent.id.not_in(dead_agents))
        )

    def routers_outside(
        self, hosts: sa.Select[Any], dead_agents: Collection[str]
    ) -> sa.Select[Any]:
        return self.served_routers(dead_agents).where(
            _Agent.host.not_in(hosts)
        )


def dead_agents(context: Context) -> list[str]:
    return list(dead_agent_hosts(context))


def dead_agent_hosts(context: Context) -> dict[str, str]:
    """Give the host of each L3 agent whose heartbeats have stopped, by id."""
    patience = datetime.timedelta(seconds=cfg.CONF.agent_down_time)
    query = sa.select(_Agent.id, _Agent.host).where(
        _Agent.agent_type == constants.AGENT_TYPE_L3,
        _Agent.heartbeat_timestamp < timeutils.utcnow() - patience,
    )
    with db_api.CONTEXT_WRITER.using(context) as session:
        return {row.id: row.host for row in session.execute(query)}


def _keep_gateway_port(payload: Any) -> None:
    """Refuse to detach the port by an edit, which would let it be deleted."""
    port, changes = payload.states
    if port["device_owner"] == constants.DEVICE_OWNER_ROUTER_GW and any(
        changes.get(field, port[field]) != port[field]
        for field in ("device_owner", "device_id")
    ):
        guards.check_router(port["device_id"], payload.context)
