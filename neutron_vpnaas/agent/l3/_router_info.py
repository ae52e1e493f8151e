"""What we read from the L3 agent's RouterInfo objects."""

import ipaddress
from typing import Any

from neutron_lib import constants

from neutron_vpnaas.privileged import namespaces

RouterInfo = Any


def is_distributed(router: RouterInfo) -> bool:
    return bool(router.router.get("distributed"))


def gateway_namespace(router: RouterInfo) -> str | None:
    """Name the namespace that has the router's gateway on this host."""
    if not router.get_ex_gw_port():
        return None
    if not is_distributed(router):
        return _if_built(router.ns_name)
    snat = getattr(router, "snat_namespace", None)
    return _if_built(snat.name) if snat else None


def distributed_namespace(router: RouterInfo) -> str | None:
    """Name the qrouter namespace, if the gateway is in a snat namespace."""
    has_gateway = is_distributed(router) and router.get_ex_gw_port()
    return _if_built(router.ns_name) if has_gateway else None


def awaits_snat_namespace(router: RouterInfo) -> bool:
    """Say whether Neutron has yet to bring the gateway to this host."""
    snat = getattr(router, "snat_namespace", None)
    return bool(
        snat
        and router.get_ex_gw_port()
        and router.router.get("gw_port_host") == router.host
        and not _if_built(snat.name)
    )


def gateway_addresses(router: RouterInfo) -> list[str]:
    fixed_ips = (router.get_ex_gw_port() or {}).get("fixed_ips", ())
    return sorted(each["ip_address"] for each in fixed_ips)


def subnets(router: RouterInfo) -> list[str]:
    return sorted(
        subnet["cidr"]
        for port in router.router.get(constants.INTERFACE_KEY, ())
        for subnet in port["subnets"]
    )


def inner_addresses(router: RouterInfo) -> list[tuple[str, str]]:
    """Give each device and address by which VMs reach the gateway's host."""
    key, device = constants.INTERFACE_KEY, router.get_internal_device_name
    if is_distributed(router):
        key, device = constants.SNAT_ROUTER_INTF_KEY, _snat_device_name
    return [
        (device(port["id"]), each["ip_address"])
        for port in router.router.get(key, ())
        for each in port["fixed_ips"]
    ]


def snat_next_hops(router: RouterInfo) -> dict[str, tuple[str, str]]:
    """Give the snat namespace's address in each subnet, and our device."""
    addresses = {
        fixed_ip["subnet_id"]: fixed_ip["ip_address"]
        for port in router.router.get(constants.SNAT_ROUTER_INTF_KEY, ())
        for fixed_ip in port["fixed_ips"]
    }
    return {
        str(ipaddress.ip_network(subnet["cidr"])): (
            addresses[subnet["id"]],
            router.get_internal_device_name(port["id"]),
        )
        for port in router.router.get(constants.INTERFACE_KEY, ())
        for subnet in port["subnets"]
        if subnet["id"] in addresses
    }


def _snat_device_name(port_id: str) -> str:
    name = constants.SNAT_INT_DEV_PREFIX + port_id
    return str(name[: constants.LINUX_DEV_LEN])


def _if_built(namespace: str) -> str | None:
    return namespace if namespaces.path(namespace).exists() else None
