"""The transit network's IPv6 subnet, added for the first tunnel to need it."""

from neutron.db import models_v2
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from neutron_lib.plugins import utils as plugin_utils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import bindings
from neutron_vpnaas.server import neutron_facts

_Subnet = models_v2.Subnet


def is_attached(session: Session, router_id: str) -> bool:
    attached = neutron_facts.router_subnets(session, router_id).cidrs
    return constants.TRANSIT_CIDR_V6 in attached.values()


def build(context: Context, router_id: str) -> None:
    """Make what is missing. The caller holds the gateway."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        gateway = bindings.whole_gateway(session, router_id)
        subnet_id = _subnet_id(session, gateway.transit_network_id)
        was_attached = is_attached(session, router_id)
    if not subnet_id:
        subnet = {
            "name": f"vpn-transit-subnet-v6-{router_id}",
            "project_id": gateway.project_id,
            "network_id": gateway.transit_network_id,
            "ip_version": 6,
            "cidr": constants.TRANSIT_CIDR_V6,
            "gateway_ip": constants.TRANSIT_ROUTER_IP_V6,
            "enable_dhcp": False,
        }
        subnet_id = plugin_utils.create_subnet(
            directory.get_plugin(), context, {"subnet": subnet}
        )["id"]
    _set_addresses(
        context, gateway.transit_port_id, constants.TRANSIT_NAMESPACE_IP_V6
    )
    # This comes last, since is_attached() takes it for the whole link.
    if not was_attached:
        directory.get_plugin(plugin_constants.L3).add_router_interface(
            context, router_id, {"subnet_id": subnet_id}
        )


def remove(context: Context, router_id: str) -> None:
    """Remove what exists. The caller holds the gateway."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        gateway = bindings.gateway(session, router_id)
        subnet_id = gateway and _subnet_id(session, gateway.transit_network_id)
        was_attached = is_attached(session, router_id)
    if not (gateway and subnet_id):
        return
    if was_attached:
        directory.get_plugin(plugin_constants.L3).remove_router_interface(
            context, router_id, {"subnet_id": subnet_id}
        )
    if gateway.transit_port_id:
        _set_addresses(context, gateway.transit_port_id)
    directory.get_plugin().delete_subnet(context, subnet_id)


def _subnet_id(session: Session, network_id: str | None) -> str | None:
    found: str | None = session.scalar(
        sa.select(_Subnet.id).filter_by(network_id=network_id, ip_version=6)
    )
    return found


def _set_addresses(context: Context, port_id: str | None, *ipv6: str) -> None:
    addresses = (constants.TRANSIT_NAMESPACE_IP, *ipv6)
    fixed_ips = [{"ip_address": address} for address in addresses]
    directory.get_plugin().update_port(
        context, port_id, {"port": {"fixed_ips": fixed_ips}}
    )
