"""What the scheduler must know of agents and of external networks."""

import collections
from collections.abc import Mapping
import dataclasses

from neutron.db import models_v2
from neutron.db.models import segment as segment_models
from neutron.plugins.ml2 import models as ml2_models
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _upsert
from neutron_vpnaas.db import models

_Binding = models.RouterVPNAgentBinding
_Disabled = models.VPNDisabledAgent
_Gateway = models.VPNExtGW
_Port = models_v2.Port
_Segment = segment_models.NetworkSegment
_Subnet = models_v2.Subnet


@dataclasses.dataclass(frozen=True)
class Uplink:
    """The external network of a router's VPN."""

    network_id: str | None
    # A chassis must map one of these. The set is empty for a network that
    # every chassis reaches, as through Geneve.
    physical_networks: frozenset[str]


def uplink(
    session: Session, router_id: str, routers_network: str | None
) -> Uplink:
    """A VPN that has no port yet will get one on the router's network."""
    port = session.execute(
        sa.select(_Port.id, _Port.network_id)
        .join(_Gateway, _Gateway.gw_port_id == _Port.id)
        .where(_Gateway.router_id == router_id)
    ).first()
    network_id = port.network_id if port else routers_network
    # On a routed network, a port's addresses tie it to one segment.
    routed = sa.select(_Subnet.segment_id).where(
        _Subnet.network_id == network_id, _Subnet.segment_id.is_not(None)
    )
    if port:
        address = models_v2.IPAllocation
        routed = routed.join(address, address.subnet_id == _Subnet.id).where(
            address.port_id == port.id
        )
    names = set(
        session.scalars(
            sa.select(_Segment.physical_network).where(
                _Segment.network_id == network_id,
                _Segment.id.in_(routed) | ~routed.exists(),
            )
        )
    )
    return Uplink(network_id, frozenset(() if None in names else names))


def port_counts(
    session: Session,
) -> collections.Counter[tuple[str, str | None]]:
    """Count the VPNs' public ports, by agent and network."""
    keys = _Binding.vpn_agent_id, _Port.network_id
    rows = session.execute(
        sa.select(*keys, sa.func.count())
        .join(_Gateway, _Gateway.router_id == _Binding.router_id)
        .join(_Port, _Port.id == _Gateway.gw_port_id)
        .group_by(*keys)
    )
    return collections.Counter({(row[0], row[1]): row[2] for row in rows})


def disabled_agents(session: Session) -> set[str]:
    return set(session.scalars(sa.select(_Disabled.agent_id)))


def set_enabled(session: Session, agent_id: str, enabled: bool) -> None:
    if enabled:
        session.execute(sa.delete(_Disabled).filter_by(agent_id=agent_id))
    else:
        row = {"agent_id": agent_id}
        _upsert.upsert(session, _Disabled, row, row)


def half_moved(session: Session, hosts: Mapping[str, str]) -> list[str]:
    """Name these agents' routers that have a port on none of their hosts.

    `hosts` has each agent's host, by the agent's id.
    """
    place = ml2_models.PortBinding
    queries = (
        sa.select(_Gateway.router_id)
        .join(_Binding, _Binding.router_id == _Gateway.router_id)
        .join(place, place.port_id == port_id)
        .where(
            place.host.not_in(["", *hosts.values()]),
            _Binding.vpn_agent_id.in_(list(hosts)),
        )
        for port_id in (_Gateway.gw_port_id, _Gateway.transit_port_id)
    )
    return list(session.scalars(sa.union(*queries)))
