"""What only the OVN agent calls."""

from typing import Any

from neutron.db import models_v2
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
import oslo_messaging
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db.retry import retried

_Fields = dict[str, Any]


class Endpoint:
    """Every public method can be called over the wire."""

    target = oslo_messaging.Target(version=constants.RPC_VERSION)

    @retried
    def get_vpn_transit_network_details(
        self, context: Context, router_id: str
    ) -> _Fields:
        with db_api.CONTEXT_WRITER.using(context) as session:
            return transit_details(session, router_id)

    @retried
    def get_subnet_info(
        self, context: Context, subnet_id: str
    ) -> _Fields | None:
        with db_api.CONTEXT_WRITER.using(context) as session:
            return subnet_info(session, subnet_id)


def transit_details(session: Session, router_id: str) -> _Fields:
    gateway = bindings.whole_gateway(session, router_id)
    gw_port = _port(session, gateway.gw_port_id)
    (network,) = _read(
        session,
        models_v2.Network,
        ["id", "name", "mtu"],
        id=gw_port["network_id"],
    )
    return {
        "gw_port": gw_port,
        "transit_port": _port(session, gateway.transit_port_id),
        "transit_gateway_ip": constants.TRANSIT_ROUTER_IP,
        "external_network": network,
    }


def subnet_info(session: Session, subnet_id: str) -> _Fields | None:
    fields = ["id", "network_id", "cidr", "gateway_ip", "ip_version"]
    subnets = _read(session, models_v2.Subnet, fields, id=subnet_id)
    return subnets[0] if subnets else None


def _port(session: Session, port_id: str | None) -> _Fields:
    fields = ["id", "name", "network_id", "mac_address"]
    (port,) = _read(session, models_v2.Port, fields, id=port_id)
    addresses = _read(
        session,
        models_v2.IPAllocation,
        ["ip_address", "subnet_id", "port_id", "network_id"],
        port_id=port_id,
    )
    return port | {"fixed_ips": addresses}


def _read(
    session: Session, model: Any, fields: list[str], **match: str | None
) -> list[_Fields]:
    columns = [getattr(model, field) for field in fields]
    query = sa.select(*columns).filter_by(**match).order_by(columns[0])
    return [dict(row) for row in session.execute(query).mappings()]
