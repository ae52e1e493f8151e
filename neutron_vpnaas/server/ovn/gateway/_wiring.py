"""The ports of many VPN gateways, read with two statements."""

import collections
from collections.abc import Collection
from collections.abc import Sequence
from typing import Any

from neutron.db import models_v2
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import wire
from neutron_vpnaas.db import _contents
from neutron_vpnaas.db import models

_Gateway = models.VPNExtGW
_Port = models_v2.Port
_Address = models_v2.IPAllocation
_Subnet = models_v2.Subnet


def _stored() -> _contents.Source:
    """Give a row for each pair of an outer and an inner address."""
    rows = _contents.CONNECTIONS.join(
        _Gateway, _Gateway.router_id == models.VPNService.router_id
    )
    columns: list[Any] = []
    for name in ("gw", "transit"):
        port, network, address, subnet = (
            sa.alias(model.__table__, f"{name}_{model.__tablename__}")
            for model in (_Port, models_v2.Network, _Address, _Subnet)
        )
        rows = (
            rows.join(port, port.c.id == getattr(_Gateway, f"{name}_port_id"))
            .join(network, network.c.id == port.c.network_id)
            .join(address, address.c.port_id == port.c.id)
            .join(subnet, subnet.c.id == address.c.subnet_id)
        )
        columns += port.c.id, port.c.mac_address, network.c.mtu
        columns += address.c.ip_address, address.c.subnet_id
        columns += subnet.c.cidr, subnet.c.gateway_ip
    return _contents.Source(rows, columns)


# It has all that `read` reads.
STORED = _stored()


def read(
    session: Session, router_ids: Collection[str]
) -> dict[str, wire.Payload]:
    """Leave out the routers that lack either port, or its address."""
    rows = collections.defaultdict(list)
    for column, is_outer in (
        (_Gateway.gw_port_id, True),
        (_Gateway.transit_port_id, False),
    ):
        for row in session.execute(_addresses(column, router_ids)):
            rows[row.router_id, is_outer].append(row)
    return {
        router_id: wire.write_wiring(
            _port(outer),
            _port(inner),
            mtu=outer[0].mtu,
            subnets={
                row.subnet_id: {"cidr": row.cidr, "gateway_ip": row.gateway_ip}
                for row in outer
            },
        )
        for router_id in router_ids
        if (outer := rows[router_id, True])
        and (inner := rows[router_id, False])
    }


def _addresses(port_id: Any, router_ids: Collection[str]) -> Any:
    return (
        sa.select(
            *(_Gateway.router_id, _Port.id, _Port.mac_address),
            *(_Address.ip_address, _Address.subnet_id),
            *(_Subnet.cidr, _Subnet.gateway_ip, models_v2.Network.mtu),
        )
        .join_from(_Gateway, _Port, _Port.id == port_id)
        .join(models_v2.Network, models_v2.Network.id == _Port.network_id)
        .join(_Address, _Address.port_id == _Port.id)
        .join(_Subnet, _Subnet.id == _Address.subnet_id)
        .where(_Gateway.router_id.in_(router_ids))
    )


def _port(rows: Sequence[Any]) -> wire.Payload:
    return {
        "id": rows[0].id,
        "mac_address": rows[0].mac_address,
        "fixed_ips": [
            {"ip_address": row.ip_address, "subnet_id": row.subnet_id}
            for row in rows
        ],
    }
