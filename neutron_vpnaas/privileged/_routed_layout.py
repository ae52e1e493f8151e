"""What a router's route-based connections need in its namespace."""

from collections.abc import Sequence
from typing import TypedDict


class Tunnel(TypedDict):
    # It is an XFRM interface, or the one device of user-space ESP.
    device: str
    interface_id: int
    mtu: int
    # This has the local and the peer's inside address, or neither.
    inside: Sequence[str]


class Connection(TypedDict):
    ip_version: int
    # The routing table that has the routes into its tunnels.
    table: int
    local: Sequence[str]
    peer: Sequence[str]
    # A connection that cannot run has none, and its packets are unreachable.
    tunnels: Sequence[Tunnel]
    has_bgp: bool
    has_bfd: bool
    multipath: bool


class Layout(TypedDict):
    connections: Sequence[Connection]
    # The router's own networks that lie within a peer CIDR.
    spared: Sequence[str]
    # The addresses from which IKE and ESP are sent.
    outside_addresses: Sequence[str]
    userspace_esp: bool


EMPTY = Layout(
    connections=(), spared=(), outside_addresses=(), userspace_esp=False
)
