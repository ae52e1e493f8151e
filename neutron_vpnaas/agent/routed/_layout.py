"""From a router's route-based connections to what the kernel must hold.

Nothing here has effects.
"""

from collections.abc import Collection
from collections.abc import Iterator
import hashlib

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import flows
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _routed_layout
from neutron_vpnaas.privileged import _routed_tables

_FIRST_TABLE = _routed_tables.FIRST_TABLE
# The kernel takes IPv6 off a device with a smaller MTU.
_LEAST_MTU = {4: 68, 6: 1280}

Routed = tuple[model.SiteConnection, model.Routing]


def routed(router: model.Router) -> list[Routed]:
    return [(c, c.routing) for c in router.enabled_connections if c.routing]


def refusals(
    router: model.Router, offered: Collection[str]
) -> Iterator[tuple[str, str]]:
    """Name each connection that this host cannot run, with the reason."""
    tunnels = sum(len(each.tunnels) for each in router.enabled_connections)
    for connection, routing in routed(router):
        needed = [_capabilities.BGP if routing.bgp else _capabilities.ROUTED]
        needed += [_capabilities.XFRM_INTERFACES] * (tunnels > 1)
        if why := _capabilities.refusal(needed, offered):
            yield connection.id, why


def table(connection: model.SiteConnection) -> int:
    digest = hashlib.sha256(connection.id.encode()).digest()
    return _FIRST_TABLE + int.from_bytes(digest[:4]) % _FIRST_TABLE


def device(tunnel: model.RoutedTunnel, userspace_esp: bool) -> str:
    if userspace_esp:
        return constants.USERSPACE_ESP_DEVICE
    number = tunnel.connection.interface_id
    return f"{constants.TUNNEL_DEVICE_PREFIX}{number:08x}"


def of(this: _steps.Pass, userspace_esp: bool) -> _routed_layout.Layout:
    found = routed(this.router)
    pairs = [pair for connection, _ in found for pair in connection.pairs]
    own_subnets = map(_flows.network, this.own_subnets)
    return {
        "connections": [
            _connection(connection, routing, this, userspace_esp)
            for connection, routing in sorted(found, key=lambda f: f[0].id)
        ],
        "spared": list(map(str, _flows.spared(pairs, own_subnets))),
        "outside_addresses": sorted(
            {
                str(tunnel.local.address)
                for connection in this.router.enabled_connections
                for tunnel in connection.tunnels
            }
        ),
        "userspace_esp": userspace_esp,
    }


def _connection(
    connection: model.SiteConnection,
    routing: model.Routing,
    this: _steps.Pass,
    userspace_esp: bool,
) -> _routed_layout.Connection:
    version, bgp = connection.traffic.version, routing.bgp
    mtu = flows.largest_packet(connection, this.gateway_mtu)
    return {
        "ip_version": version,
        "table": table(connection),
        "local": list(map(str, connection.traffic.local)),
        "peer": list(map(str, connection.traffic.peer)),
        "tunnels": [
            {
                "device": device(tunnel, userspace_esp),
                "interface_id": tunnel.connection.interface_id,
                "mtu": max(mtu, _LEAST_MTU[version]),
                "inside": list(map(str, tunnel.inside or ())),
            }
            for tunnel in routing.tunnels
            if connection.id not in this.refused
        ],
        "has_bgp": bgp is not None,
        "has_bfd": bgp is not None and bgp.bfd,
        "multipath": bgp is not None and bgp.multipath,
    }
