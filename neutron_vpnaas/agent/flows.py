"""The traffic that a router's tunnels claim."""

import itertools

from neutron_vpnaas import model

# A local subnet, a peer CIDR, and the largest TCP segment between them. A size
# of 0 leaves segments as they are.
Flow = tuple[str, str, int]

_IP_HEADER = {4: 20, 6: 40}
_TCP_HEADER = 20
# UDP for NAT traversal, the ESP header, and the longest IV, padding and ICV.
_ESP_OVERHEAD = 8 + 8 + 16 + 17 + 32


def of(router: model.Router, gateway_mtu: int) -> list[Flow]:
    found: set[Flow] = set()
    for connection in router.enabled_connections:
        size = _tcp_segment(connection, gateway_mtu)
        found.update(
            itertools.product(
                map(str, connection.traffic.local),
                map(str, connection.traffic.peer),
                [size],
            )
        )
    # No tunnel on this host carries a withheld connection, so its segments are
    # left as they are.
    found.update(
        (str(local), str(peer), 0)
        for withheld in router.withheld
        if withheld.enabled
        for local, peer in withheld.pairs
    )
    return sorted(found)


def _tcp_segment(connection: model.SiteConnection, gateway_mtu: int) -> int:
    outer, inner = connection.tunnel.peer.address, connection.traffic.peer[0]
    fits = gateway_mtu - _IP_HEADER[outer.version] - _ESP_OVERHEAD
    headers = _IP_HEADER[inner.version] + _TCP_HEADER
    # Upstream's API accepts an mtu of 0, which counts here as no limit.
    return max(min(connection.mtu or fits, fits) - headers, 1)
