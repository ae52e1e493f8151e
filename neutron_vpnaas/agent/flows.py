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


def largest_packet(connection: model.SiteConnection, gateway_mtu: int) -> int:
    """Give the size up to which no packet is split after its encryption."""
    outer = max(each.peer.address.version for each in connection.tunnels)
    fits = gateway_mtu - _IP_HEADER[outer] - _ESP_OVERHEAD
    # Upstream's API accepts an mtu of 0, which counts here as no limit.
    return min(connection.mtu or fits, fits)


def _tcp_segment(connection: model.SiteConnection, gateway_mtu: int) -> int:
    headers = _IP_HEADER[connection.traffic.version] + _TCP_HEADER
    return max(largest_packet(connection, gateway_mtu) - headers, 1)
