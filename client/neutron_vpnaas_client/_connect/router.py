"""Finding a router's service and subnets."""

import argparse
import ipaddress

from osc_lib import exceptions

from neutron_vpnaas_client import _rest
from neutron_vpnaas_client._rest import Resource

_INTERFACES = (
    "network:router_interface",
    "network:router_interface_distributed",
    "network:ha_router_replicated_interface",
)
# On OVN, the VPN's own link is one of the router's subnets.
_TRANSIT_PREFIX = "vpn-transit-subnet-"


def with_service(
    cloud: _rest.Client, args: argparse.Namespace
) -> tuple[Resource, Resource | None]:
    """Give the router, and a service that takes endpoint groups, if any."""
    if args.vpnservice is not None:
        service = cloud.find(
            _rest.SERVICES, "VPN service", args.vpnservice, fields=()
        )
        return cloud.show("routers", service["router_id"]), service
    router = cloud.find("routers", "router", args.router, fields=())
    usable = (
        service
        for service in cloud.list(_rest.SERVICES, router_id=router["id"])
        if service["project_id"] == router["project_id"]
        and service["admin_state_up"]
        and not service["subnet_id"]
    )
    return router, next(usable, None)


def subnet_ids(
    cloud: _rest.Client, router: Resource, names: list[str], peer_cidr: str
) -> list[str]:
    """Give those named, or else all that have the peer's IP version."""
    if names:
        found = (cloud.find("subnets", "subnet", name) for name in names)
        return list(dict.fromkeys(subnet["id"] for subnet in found))
    version = ipaddress.ip_network(peer_cidr).version
    ports = cloud.list(
        "ports", device_id=router["id"], device_owner=_INTERFACES
    )
    ids = [each["subnet_id"] for port in ports for each in port["fixed_ips"]]
    subnets = [
        subnet["id"]
        for subnet in (cloud.list("subnets", id=ids) if ids else ())
        if subnet["ip_version"] == version
        and not subnet["name"].startswith(_TRANSIT_PREFIX)
    ]
    if not subnets:
        raise exceptions.CommandError(
            f"The router has no IPv{version} subnet to join to {peer_cidr}."
        )
    return subnets


def public_address(service: Resource, peer_address: str) -> str:
    """Give the address of ours that this peer talks to."""
    v4, v6 = service["external_v4_ip"], service["external_v6_ip"]
    is_v6 = ":" in peer_address or peer_address == "%any6"
    return str((v6 if is_v6 else v4 or v6) or "")
