"""What a VPN needs in the namespace of an L3 agent's router."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import ipaddress
from typing import Any
from typing import TypeVar

import pyroute2

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import _names
from neutron_vpnaas.privileged import leak_filter
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import rules
from neutron_vpnaas.privileged import xfrm

_T = TypeVar("_T")

# Neutron starts the names of a router's devices with these.
_GATEWAY_PREFIX, _INTERNAL_PREFIX = "qg-", "qr-"


@privileged.context.entrypoint
def protect(
    namespace: str,
    flows: Sequence[tuple[str, str, int]],
    own_subnets: Sequence[str],
    gateway_device: str,
    userspace_esp: bool,
    nested: Sequence[Sequence[Any]] = (),
    gateway_addresses: Sequence[str] = (),
) -> None:
    """Write the leak filter of the namespace that has the gateway."""
    _names.require(gateway_device, _GATEWAY_PREFIX)
    own = {ipaddress.ip_network(cidr) for cidr in own_subnets}

    def work() -> None:
        leak_filter.write_on_gateway(
            leak_filter.read_flows(flows),
            own,
            gateway_device,
            userspace_esp,
            nested,
            gateway_addresses,
        )

    _inside(namespace, work)


@privileged.context.entrypoint
def send_to_gateway(
    namespace: str,
    flows: Sequence[tuple[str, str, int]],
    own_subnets: Sequence[str],
    next_hops: Mapping[str, tuple[str, str]],
) -> None:
    """Lead a distributed router's flows past its floating IPs and routes.

    `next_hops` has, for each local subnet, the address of the snat
    namespace in that subnet and the device that reaches it.
    """
    for _, device in next_hops.values():
        _names.require(device, _INTERNAL_PREFIX)
    own = {ipaddress.ip_network(cidr) for cidr in own_subnets}
    hops = {ipaddress.ip_network(cidr): hop for cidr, hop in next_hops.items()}

    def work() -> None:
        leak_filter.write_on_distributed_router(
            leak_filter.read_flows(flows), own, hops
        )

    _inside(namespace, work)


@privileged.context.entrypoint
def route_peers(namespace: str, cidrs: Sequence[str], device: str) -> None:
    """Give the peer CIDRs a route of last resort through the gateway."""
    _names.require(device, _GATEWAY_PREFIX)
    peers = {ipaddress.ip_network(cidr) for cidr in cidrs}
    _inside(namespace, lambda: _set_fallback_routes(peers, device))


@privileged.context.entrypoint
def list_addresses(namespace: str) -> list[str]:
    def work() -> list[str]:
        with pyroute2.IPRoute() as route:
            return [found.get("address") for found in route.get_addr()]

    return _inside(namespace, work)


@privileged.context.entrypoint
def stand_down(namespace: str) -> None:
    """Remove all but the leak filter, since no daemon is to run here."""
    _inside(namespace, _stand_down)


@privileged.context.entrypoint
def clear(namespace: str) -> None:
    """Remove everything of the VPN, the leak filter last."""

    def work() -> None:
        _stand_down()
        leak_filter.remove()

    _inside(namespace, work)


def _inside(namespace: str, work: Callable[[], _T]) -> _T:
    _names.require(namespace, "qrouter-", "snat-")
    return namespaces.inside(namespace, work)


def _stand_down() -> None:
    _set_fallback_routes(set(), None)
    # A daemon that was killed may have left its SAs.
    xfrm.flush_daemon_state()


def _set_fallback_routes(
    peers: set[leak_filter.Network], device: str | None
) -> None:
    """Make these the only routes of the fallback table.

    Packets are routed before they are encrypted, so each needs a route. A
    router whose gateway has only IPv4 has none to an IPv6 peer CIDR.
    """
    table = leak_filter.FALLBACK_TABLE
    with pyroute2.IPRoute() as route:
        for version in rules.ip_versions():
            family = rules.FAMILIES[version]
            for found in list(route.get_routes(family=family, table=table)):
                zero = "0.0.0.0" if version == 4 else "::"
                cidr = f"{found.get('dst') or zero}/{found['dst_len']}"
                if ipaddress.ip_network(cidr) not in peers:
                    route.route("del", dst=cidr, table=table, scope="nowhere")
        for index in route.link_lookup(ifname=device) if peers else ():
            for peer in peers:
                route.route("replace", dst=str(peer), oif=index, table=table)
