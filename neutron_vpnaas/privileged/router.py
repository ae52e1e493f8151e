"""What a VPN needs in the namespace of an L3 agent's router."""

from collections.abc import Sequence
import contextlib
import ipaddress

import pyroute2

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import guard
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import rules
from neutron_vpnaas.privileged import xfrm


@privileged.context.entrypoint
def configure(
    namespace: str,
    subnet_pairs: Sequence[Sequence[str]],
    gateway_device: str | None,
    userspace_esp: bool,
) -> None:
    """Guard (local, peer) pairs. A standby has no gateway device."""
    pairs = [
        (ipaddress.ip_network(local), ipaddress.ip_network(peer))
        for local, peer in subnet_pairs
    ]

    def work() -> None:
        for local, peer in guard.raise_on_router(pairs, userspace_esp):
            _forget_translated_flows(local, peer)
        needs_routes = gateway_device and not userspace_esp
        peers = {peer for _, peer in pairs} if needs_routes else set()
        _set_fallback_routes(peers, gateway_device)
        if not (pairs and gateway_device):
            # No daemon runs here, and one that was killed left its SAs.
            xfrm.flush_daemon_state()

    namespaces.inside(namespace, work)


def _forget_translated_flows(
    local: guard.Network, peer: guard.Network
) -> None:
    """A flow that began under SNAT would keep it, and miss the tunnel."""
    if local.version == 4:
        # conntrack also fails when it finds no such flow.
        with contextlib.suppress(privileged.Error):
            namespaces.run(
                *("conntrack", "--delete", "--src-nat"),
                *("--orig-src", str(local), "--orig-dst", str(peer)),
            )


def _set_fallback_routes(
    peers: set[guard.Network], device: str | None
) -> None:
    """Packets are routed before they are encrypted, so each needs a route.

    The router has none for IPv6 subnets if its gateway is only IPv4.
    """
    table = guard.FALLBACK_TABLE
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
