"""The public port of a router's VPN, and the link between the two.

Building and removing both start from what exists, so either can finish
what an interrupted request left.
"""

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import dataclasses
from typing import Any

from neutron.db import models_v2
from neutron_lib import constants as neutron_constants
from neutron_lib import context as neutron_context
from neutron_lib.api import attributes
from neutron_lib.api.definitions import portbindings
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from neutron_lib.plugins import utils as plugin_utils
from oslo_log import log
import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.ovn.gateway import ipv6_link
from neutron_vpnaas.server.ovn.gateway import lease
from neutron_vpnaas.server.ovn.gateway import routes
from neutron_vpnaas.server.ovn.hosts import ports

LOG = log.getLogger(__name__)

# Objects of no project are hidden from all but admins.
_NO_PROJECT = ""


@dataclasses.dataclass
class _Parts:
    """The ids of what exists, named like the columns of the gateway row."""

    gw_port_id: str | None
    transit_network_id: str | None
    transit_subnet_id: str | None
    transit_port_id: str | None


@contextlib.contextmanager
def claimed(
    context: Context, router_id: str, project_id: str | None = None
) -> Iterator[None]:
    """Hold the gateway. It outlasts the block only if a service needs it."""
    lease.acquire(context, router_id, project_id)
    try:
        yield
    finally:
        _release(context, router_id)


def _release(context: Context, router_id: str) -> None:
    """Never raise, as the caller has to hear the outcome of its own work."""
    try:
        _settle(context, router_id)
    except exceptions.VPNGatewayNotReady:
        LOG.warning(
            "Router %s: another request has its VPN gateway", router_id
        )
    except Exception:
        LOG.exception("Router %s: VPN gateway is left over", router_id)
        with contextlib.suppress(exceptions.VPNGatewayNotReady):
            lease.record(context, router_id, status=constants.ERROR)


def sweep() -> None:
    """Settle the gateways that a killed server or a failure left behind."""
    context = neutron_context.get_admin_context()
    for router_id in lease.abandoned(context):
        LOG.warning("Router %s: settling its VPN gateway", router_id)
        _sweep_one(context, router_id, lambda *_: None)
    for router_id in routes.lacking_ipv6(context):
        _sweep_one(context, router_id, restore_routes)
        for host in ports.hosts(context, router_id):
            notifier.routers_added(context, host, [router_id])


def _sweep_one(
    context: Context, router_id: str, work: Callable[[Context, str], None]
) -> None:
    """Neither a busy gateway nor an error holds up the other routers."""
    try:
        lease.try_acquire(context, router_id, None)
        try:
            work(context, router_id)
        finally:
            _release(context, router_id)
    except exceptions.VPNGatewayNotReady:
        LOG.info("Router %s: its VPN gateway is busy", router_id)
    except Exception:
        LOG.exception("Router %s: cannot repair its VPN gateway", router_id)


@contextlib.contextmanager
def with_ipv6(router_id: str) -> Iterator[None]:
    """Add the IPv6 link, and keep it if the block stores a use for it."""
    context = neutron_context.get_admin_context()
    with claimed(context, router_id):
        try:
            ipv6_link.build(context, router_id)
            yield
        finally:
            if not routes.needs_ipv6(context, router_id):
                # This raises if the lease has passed to another request.
                lease.record(context, router_id)
                ipv6_link.remove(context, router_id)


def restore_routes(context: Context, router_id: str) -> None:
    """Add the routes of stored connections. The caller holds the gateway."""
    if routes.needs_ipv6(context, router_id):
        ipv6_link.build(context, router_id)
    # The routes passed the quota before, and only API workers know it.
    routes.update(context, router_id, may_add=True, quota=False)


def build(
    context: Context, router: neutron_facts.Router, project_id: str, host: str
) -> None:
    """Make what is missing. The caller holds the gateway."""
    core = directory.get_plugin()
    parts, is_attached = _find(context, router.id)
    if not parts.gw_port_id:
        parts.gw_port_id = _create_port(
            context,
            host,
            name=f"vpn-gw-{router.id}",
            network_id=router.external_network_id,
            device_owner=neutron_constants.DEVICE_OWNER_VPN_ROUTER_GW,
            device_id=router.id,
        )
    if not parts.transit_network_id:
        network = {"name": _network_name(router.id), "project_id": _NO_PROJECT}
        parts.transit_network_id = plugin_utils.create_network(
            core, context, {"network": network}
        )["id"]
    if not parts.transit_subnet_id:
        subnet = {
            "name": f"vpn-transit-subnet-{router.id}",
            # The user sees it among the router's interfaces.
            "project_id": project_id,
            "network_id": parts.transit_network_id,
            "ip_version": 4,
            "cidr": constants.TRANSIT_CIDR,
            "gateway_ip": constants.TRANSIT_ROUTER_IP,
            "enable_dhcp": False,
        }
        parts.transit_subnet_id = plugin_utils.create_subnet(
            core, context, {"subnet": subnet}
        )["id"]
    if not parts.transit_port_id:
        parts.transit_port_id = _create_port(
            context,
            host,
            name=f"vpn-ns-{router.id}",
            network_id=parts.transit_network_id,
            fixed_ips=[{"ip_address": constants.TRANSIT_NAMESPACE_IP}],
            device_owner=neutron_constants.DEVICE_OWNER_VPN_TRANSIT_NETWORK,
            device_id=parts.transit_subnet_id,
        )
    lease.record(context, router.id, **dataclasses.asdict(parts))
    if not is_attached:
        directory.get_plugin(plugin_constants.L3).add_router_interface(
            context, router.id, {"subnet_id": parts.transit_subnet_id}
        )


def _create_port(context: Context, host: str, **fields: Any) -> str:
    port = fields | {"project_id": _NO_PROJECT, portbindings.HOST_ID: host}
    # Both ports forward packets with addresses that are not their own.
    if "port_security_enabled" in attributes.RESOURCES["ports"]:
        port["port_security_enabled"] = False
    created = plugin_utils.create_port(
        directory.get_plugin(), context, {"port": port}
    )
    return str(created["id"])


def _settle(context: Context, router_id: str) -> None:
    parts, is_attached = _find(context, router_id)
    ids = dataclasses.asdict(parts)
    with db_api.CONTEXT_WRITER.using(context) as session:
        is_needed = usage.service_on_router(session, router_id)
    if is_needed:
        is_whole = is_attached and all(ids.values())
        status = constants.ACTIVE if is_whole else constants.ERROR
        lease.record(context, router_id, status=status, **ids)
        return
    # This status also lifts the guards on the parts.
    lease.record(
        context, router_id, status=neutron_constants.PENDING_DELETE, **ids
    )
    core = directory.get_plugin()
    if is_attached:
        routes.update(context, router_id, may_add=False)
        directory.get_plugin(plugin_constants.L3).remove_router_interface(
            context, router_id, {"subnet_id": parts.transit_subnet_id}
        )
    ipv6_link.remove(context, router_id)
    for port_id in filter(None, (parts.gw_port_id, parts.transit_port_id)):
        core.delete_port(context, port_id)
    if parts.transit_network_id:
        core.delete_network(context, parts.transit_network_id)
    lease.forget(context, router_id)


@retried
def _find(context: Context, router_id: str) -> tuple[_Parts, bool]:
    """Find the parts, recorded or not, and whether the router is linked."""
    port, network, subnet = models_v2.Port, models_v2.Network, models_v2.Subnet
    with db_api.CONTEXT_WRITER.using(context) as session:
        gateway = bindings.gateway(session, router_id)

        def find(column: str, model: Any, **fields: str | None) -> str | None:
            found: str | None = getattr(gateway, column, None)
            if found or None in fields.values():
                return found
            query = sa.select(model.id).filter_by(**fields).limit(1)
            found = session.scalar(query)
            return found

        gw_port_id = find(
            "gw_port_id",
            port,
            project_id=_NO_PROJECT,
            device_id=router_id,
            device_owner=neutron_constants.DEVICE_OWNER_VPN_ROUTER_GW,
        )
        network_id = find(
            "transit_network_id",
            network,
            project_id=_NO_PROJECT,
            name=_network_name(router_id),
        )
        subnet_id = find(
            "transit_subnet_id",
            subnet,
            network_id=network_id,
            cidr=constants.TRANSIT_CIDR,
        )
        port_id = find(
            "transit_port_id",
            port,
            network_id=network_id,
            device_owner=neutron_constants.DEVICE_OWNER_VPN_TRANSIT_NETWORK,
        )
        attached = neutron_facts.router_subnets(session, router_id).cidrs
    parts = _Parts(gw_port_id, network_id, subnet_id, port_id)
    return parts, subnet_id in attached


def _network_name(router_id: str) -> str:
    return f"vpn-transit-network-{router_id}"
