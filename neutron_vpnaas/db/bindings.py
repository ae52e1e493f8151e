"""The gateway rows and agent bindings of OVN routers."""

from collections.abc import Collection
import datetime

from neutron.plugins.ml2 import models as ml2_models
from neutron_lib import constants as neutron_constants
from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import models

_Gateway = models.VPNExtGW
_Binding = models.RouterVPNAgentBinding
_PortBinding = ml2_models.PortBinding
# An operator moves a router by removing it and then adding it. No agent's
# resync may take the router in between.
_TIME_TO_REBIND = datetime.timedelta(minutes=5)

BINDS_GATEWAY_PORT = sa.and_(
    sa.or_(
        _PortBinding.port_id == _Gateway.gw_port_id,
        _PortBinding.port_id == _Gateway.transit_port_id,
    ),
    _PortBinding.status == neutron_constants.ACTIVE,
)


def gateway(session: Session, router_id: str) -> models.VPNExtGW | None:
    return session.scalar(sa.select(_Gateway).filter_by(router_id=router_id))


def whole_gateway(session: Session, router_id: str) -> models.VPNExtGW:
    """Give the gateway. Older releases could leave a service without one."""
    row = gateway(session, router_id)
    if row is None:
        raise exceptions.RouterIsNotVPNExternal(router_id=router_id)
    if not row.gw_port_id or not row.transit_port_id:
        raise exceptions.VPNGatewayInError(router_id=router_id)
    return row


def router_needing(
    session: Session, object_id: str, only: str | None = None
) -> str | None:
    """Name the router whose VPN needs this port, subnet or network."""
    parts = (
        _Gateway.gw_port_id,
        _Gateway.transit_port_id,
        _Gateway.transit_subnet_id,
        _Gateway.transit_network_id,
    )
    return session.scalar(
        sa.select(_Gateway.router_id)
        .where(sa.or_(*(part == object_id for part in parts)))
        .where(_Gateway.status != neutron_constants.PENDING_DELETE)
        .where(_Gateway.router_id == only if only else sa.true())
    )


def agent_of(session: Session, router_id: str) -> str | None:
    return session.scalar(
        sa.select(_Binding.vpn_agent_id).filter_by(router_id=router_id)
    )


def bind(session: Session, router_id: str, agent_id: str) -> None:
    session.add(_Binding(router_id=router_id, vpn_agent_id=agent_id))


def unbind(session: Session, router_id: str) -> None:
    session.execute(sa.delete(_Binding).filter_by(router_id=router_id))


def routers_of(agent_ids: Collection[str]) -> sa.Select[str]:
    return sa.select(_Binding.router_id).where(
        _Binding.vpn_agent_id.in_(agent_ids)
    )


def routers_for(agent_ids: Collection[str], host: str) -> sa.Select[str]:
    """Select the agents' routers, and those with ports still on the host."""
    has_ports_here = sa.exists().where(
        _Gateway.router_id == _Binding.router_id,
        BINDS_GATEWAY_PORT,
        _PortBinding.host == host,
    )
    return sa.select(_Binding.router_id).where(
        _Binding.vpn_agent_id.in_(agent_ids) | has_ports_here
    )


def router_counts(session: Session) -> dict[str, int]:
    """Count the routers of each agent."""
    rows = session.execute(
        sa.select(_Binding.vpn_agent_id, sa.func.count()).group_by(
            _Binding.vpn_agent_id
        )
    )
    return {row[0]: row[1] for row in rows}


def port_hosts(session: Session, router_id: str) -> dict[str, str]:
    """Give the host that each VPN port of the router is bound to."""
    rows = session.execute(
        sa.select(_PortBinding.port_id, _PortBinding.host)
        .join(_Gateway, BINDS_GATEWAY_PORT)
        .where(_Gateway.router_id == router_id)
    )
    return {row[0]: row[1] for row in rows}


def host_has_ports(session: Session, host: str) -> bool:
    bound_here = sa.exists().where(
        BINDS_GATEWAY_PORT, _PortBinding.host == host
    )
    return bool(session.scalar(sa.select(bound_here)))


def unplaced_routers(session: Session, only: str | None = None) -> list[str]:
    """Name the routers that have services and a gateway, but no agent."""
    long_ago = timeutils.utcnow() - _TIME_TO_REBIND
    query = sa.select(_Gateway.router_id).where(
        _Gateway.unbound_at.is_(None) | (_Gateway.unbound_at < long_ago),
        _Gateway.status == neutron_constants.ACTIVE,
        _Gateway.router_id.in_(sa.select(models.VPNService.router_id)),
        _Gateway.router_id.not_in(sa.select(_Binding.router_id)),
    )
    if only:
        query = query.where(_Gateway.router_id == only)
    return list(session.scalars(query))


def routers_with_ports_elsewhere(
    session: Session, agent_ids: Collection[str], host: str
) -> list[str]:
    """Name the agents' routers that have a VPN port on another host."""
    return list(
        session.scalars(
            sa.select(_Gateway.router_id)
            .distinct()
            .join(_PortBinding, BINDS_GATEWAY_PORT)
            .where(
                _Gateway.router_id.in_(routers_of(agent_ids)),
                _Gateway.status == neutron_constants.ACTIVE,
                _PortBinding.host != host,
            )
        )
    )
