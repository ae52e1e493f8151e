"""The gateway rows and agent bindings of OVN routers."""

from collections.abc import Collection
import datetime
import functools
from typing import Any

from neutron.plugins.ml2 import models as ml2_models
from neutron_lib import constants as neutron_constants
from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy import orm
from sqlalchemy.orm import Session

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import models

_Gateway = models.VPNExtGW
_Binding = models.RouterVPNAgentBinding
_PortBinding = ml2_models.PortBinding
# An operator moves a router by removing it and then adding it. No agent's
# resync may take the router in between.
_TIME_TO_REBIND = datetime.timedelta(minutes=5)

_PORTS = _Gateway.gw_port_id, _Gateway.transit_port_id
# A join on this reads the bindings of all ports for each gateway, unless the
# query names a single one. `bound_ports` has no such limit.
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


def routers_of(
    agent_ids: Collection[str], and_routers: Collection[str] = ()
) -> sa.Select[str]:
    is_wanted: Any = _Binding.vpn_agent_id.in_(agent_ids)
    if and_routers:
        is_wanted |= _Binding.router_id.in_(and_routers)
    return sa.select(_Binding.router_id).where(is_wanted)


def bound_ports(*columns: Any) -> list[sa.Select[Any]]:
    """Give a query on the active binding of each of a gateway's two ports."""
    return [
        sa.select(*columns)
        .join_from(_Gateway, _PortBinding, _PortBinding.port_id == port_id)
        .where(_PortBinding.status == neutron_constants.ACTIVE)
        for port_id in _PORTS
    ]


_OF_ROUTER = [
    query.where(_Gateway.router_id == _Binding.router_id)
    for query in bound_ports(_Gateway.id)
]
_OF_ACTIVE_GATEWAYS = [
    query.join(_Binding, _Binding.router_id == _Gateway.router_id).where(
        _Gateway.status == neutron_constants.ACTIVE
    )
    for query in bound_ports(_Gateway.router_id)
]


def routers_for(agent_ids: Collection[str], host: str) -> sa.Select[str]:
    """Select the agents' routers, and those with ports still on the host.

    No index finds these, so it suits a query that names its routers.
    """
    is_here = (
        query.where(_PortBinding.host == host).exists() for query in _OF_ROUTER
    )
    return sa.select(_Binding.router_id).where(
        sa.or_(_Binding.vpn_agent_id.in_(agent_ids), *is_here)
    )


def routers_with_ports_on(
    session: Session, host: str, but_agents: Collection[str]
) -> list[str]:
    """Name the other agents' routers that have a VPN port on the host."""
    query = _routers_with_ports_on().where(
        _Binding.vpn_agent_id.not_in(but_agents)
    )
    return list(session.scalars(query, {"host": host}))


@functools.cache
def _routers_with_ports_on() -> sa.Select[str]:
    """Neutron has no index on the host, so this reads its table just once."""
    outer, inner = orm.aliased(_Gateway), orm.aliased(_Gateway)
    router_id = sa.func.coalesce(outer.router_id, inner.router_id)
    return (
        sa.select(_Binding.router_id)
        .select_from(_PortBinding)
        .outerjoin(outer, outer.gw_port_id == _PortBinding.port_id)
        .outerjoin(inner, inner.transit_port_id == _PortBinding.port_id)
        .join(_Binding, _Binding.router_id == router_id)
        .where(
            _PortBinding.host == sa.bindparam("host"),
            _PortBinding.status == neutron_constants.ACTIVE,
        )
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
    return any(
        session.scalar(query.where(_PortBinding.host == host).limit(1))
        for query in bound_ports(_Gateway.id)
    )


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
    is_astray = _Binding.vpn_agent_id.in_(agent_ids), _PortBinding.host != host
    queries = (query.where(*is_astray) for query in _OF_ACTIVE_GATEWAYS)
    return list(session.scalars(sa.union(*queries)))
