"""The ports and subnets of an OVN router's VPN gateway."""

from collections.abc import Callable
from collections.abc import Iterable
import ipaddress

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.wire.desired import Payload


def write_wiring(
    gateway_port: Payload,
    transit_port: Payload,
    mtu: int,
    subnets: Payload,
) -> Payload:
    """Put into one value what older agents fetch in two or more calls."""
    return {
        "gw_port": gateway_port,
        "transit_port": transit_port,
        "transit_gateway_ip": constants.TRANSIT_ROUTER_IP,
        "external_network": {"mtu": mtu},
        "subnets": subnets,
    }


def read_wiring(wiring: Payload) -> model.Transit:
    return read_transit(wiring, lambda id_: wiring["subnets"][id_])


def read_transit(
    details: Payload, subnet_info: Callable[[str], Payload]
) -> model.Transit:
    """Read the reply of get_vpn_transit_network_details."""
    gateway_port = details["gw_port"]
    addresses = []
    gateways: dict[int, model.Address] = {}
    for fixed_ip in sorted(gateway_port["fixed_ips"], key=_ip_address):
        subnet = subnet_info(fixed_ip["subnet_id"])
        addresses.append(_interface(fixed_ip, subnet["cidr"]))
        if subnet["gateway_ip"]:
            gateway = ipaddress.ip_address(subnet["gateway_ip"])
            gateways.setdefault(gateway.version, gateway)
    transit_port = details["transit_port"]
    inner = [
        _interface(
            fixed_ip,
            constants.TRANSIT_CIDR_V6
            if ":" in _ip_address(fixed_ip)
            else constants.TRANSIT_CIDR,
        )
        for fixed_ip in sorted(transit_port["fixed_ips"], key=_ip_address)
    ]
    hops = {
        4: details["transit_gateway_ip"],
        6: constants.TRANSIT_ROUTER_IP_V6,
    }
    return model.Transit(
        gateway_port=_port(gateway_port, addresses),
        default_gateways=tuple(gateways.values()),
        mtu=details["external_network"]["mtu"],
        transit_port=_port(transit_port, inner),
        router_addresses=tuple(
            ipaddress.ip_address(hops[each.version]) for each in inner
        ),
    )


def _port(port: Payload, addresses: Iterable[model.Interface]) -> model.Port:
    return model.Port(port["id"], port["mac_address"], tuple(addresses))


def _interface(fixed_ip: Payload, cidr: str) -> model.Interface:
    prefix = ipaddress.ip_network(cidr).prefixlen
    return ipaddress.ip_interface(f"{_ip_address(fixed_ip)}/{prefix}")


def _ip_address(fixed_ip: Payload) -> str:
    return str(fixed_ip["ip_address"])
