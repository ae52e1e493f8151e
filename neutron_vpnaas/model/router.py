"""All that an agent is asked to run for one router.

Names, descriptions and most statuses are left out, so that changing them
causes no pass.
"""

from collections.abc import Mapping
import dataclasses
import itertools

from neutron_vpnaas.model.connection import Address
from neutron_vpnaas.model.connection import Interface
from neutron_vpnaas.model.connection import Network
from neutron_vpnaas.model.connection import Pair
from neutron_vpnaas.model.connection import SiteConnection


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A connection whose stored values make no sense."""

    id: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Withheld:
    """A connection of which this host knows the subnets and nothing more.

    Its settings cannot be read, or its tunnel is on another host. Its packets
    must still not leave in clear.
    """

    id: str
    enabled: bool
    local: tuple[Network, ...]
    peer: tuple[Network, ...]

    @property
    def pairs(self) -> list[Pair]:
        return [
            (local, peer)
            for local, peer in itertools.product(self.local, self.peer)
            if local.version == peer.version
        ]


@dataclasses.dataclass(frozen=True)
class Service:
    id: str
    external_ips: tuple[str, ...]
    connections: tuple[SiteConnection, ...]
    unreadable: tuple[Unreadable, ...] = ()


@dataclasses.dataclass(frozen=True)
class Port:
    id: str
    mac: str
    addresses: tuple[Interface, ...]


@dataclasses.dataclass(frozen=True)
class Transit:
    """How the VPN namespace of an OVN router is wired."""

    gateway_port: Port
    default_gateways: tuple[Address, ...]
    mtu: int
    transit_port: Port
    # The router's end of the link, for each IP version that the link has.
    router_addresses: tuple[Address, ...]


@dataclasses.dataclass(frozen=True)
class Router:
    id: str
    services: tuple[Service, ...]
    transit: Transit | None = None
    withheld: tuple[Withheld, ...] = ()
    # The generation of each connection, by id, if the server counts them.
    generations: Mapping[str, int] = dataclasses.field(
        default_factory=dict, hash=False
    )
    # The ids of the response-only connections that are ACTIVE, or were until
    # they lost their agent.
    active_responders: frozenset[str] = frozenset()
    # The agent adds these. An edit has removed them, but an SA still has them.
    revoked: tuple[Pair, ...] = ()

    @property
    def enabled_connections(self) -> tuple[SiteConnection, ...]:
        return tuple(
            connection
            for service in self.services
            for connection in service.connections
            if connection.enabled
        )

    @property
    def per_tunnel(self) -> tuple[SiteConnection, ...]:
        """Give the enabled connections as the IKE daemon gets them."""
        return tuple(
            tunnel
            for connection in self.enabled_connections
            for tunnel in connection.per_tunnel
        )
