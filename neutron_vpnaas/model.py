"""What an agent is asked to run and what it finds, as immutable values.

Names, descriptions and statuses are left out, so two routers are equal
exactly when they need the same tunnels. Algorithms keep the API's spelling.
"""

from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses
import ipaddress
import itertools
import re
from typing import Any

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
# A local network and one of the peer's.
Pair = tuple[Network, Network]

MAX_DETAIL = 1024

# No colon: strongSwan splits a line of ipsec.secrets there, quoted or not.
_NAME_PART = r"[A-Za-z][A-Za-z0-9]*=[\w.@-][\w.@ -]*"
DISTINGUISHED_NAME = re.compile(
    rf"/?{_NAME_PART}(?:(?:, *|/){_NAME_PART})*", re.ASCII
)


def is_aead(cipher: str) -> bool:
    return "gcm" in cipher or "ccm" in cipher


@dataclasses.dataclass(frozen=True)
class Proposal:
    encryption: str
    auth: str
    group: str


@dataclasses.dataclass(frozen=True)
class IkePolicy:
    version: int
    aggressive: bool
    proposal: Proposal
    lifetime: int

    @property
    def summary(self) -> str:
        mode = "aggressive" if self.aggressive else "main"
        version = "IKEv2" if self.version == 2 else f"IKEv1 in {mode} mode"
        encryption, auth, group = dataclasses.astuple(self.proposal)
        return f"{version} with {encryption}, {auth} and DH {group}"


@dataclasses.dataclass(frozen=True)
class IpsecPolicy:
    protocol: str
    mode: str
    proposal: Proposal
    lifetime: int

    @property
    def algorithms(self) -> tuple[str, ...]:
        """Those of the cipher and the hash that are used."""
        encryption, auth = self.proposal.encryption, self.proposal.auth
        if self.protocol == "ah":
            return (auth,)
        return (encryption,) if is_aead(encryption) else (encryption, auth)

    @property
    def summary(self) -> str:
        return (
            f"{self.protocol.upper()} in {self.mode} mode with "
            f"{', '.join(self.algorithms)} and PFS {self.proposal.group}"
        )


@dataclasses.dataclass(frozen=True)
class DeadPeerDetection:
    action: str
    interval: int
    timeout: int


@dataclasses.dataclass(frozen=True)
class Identity:
    """An IKE identity; its kind is "address", "name", "email" or "dn"."""

    kind: str
    text: str


@dataclasses.dataclass(frozen=True)
class End:
    """One side of a tunnel."""

    address: Address
    identity: Identity
    cidrs: tuple[Network, ...]


@dataclasses.dataclass(frozen=True)
class Connection:
    id: str
    # False when it or its service is administratively down.
    enabled: bool
    local: End
    peer: End
    psk: str = dataclasses.field(repr=False)
    initiates: bool
    dpd: DeadPeerDetection
    ike: IkePolicy
    ipsec: IpsecPolicy
    # False for a connection that upstream created, whose far end may rest
    # on algorithms outside the policy.
    strict: bool
    mtu: int
    # Its service as the server sent it, with this connection alone, for the
    # operator's templates.
    payload: Mapping[str, Any] = dataclasses.field(repr=False, compare=False)

    @property
    def selectors(self) -> tuple[tuple[Network, ...], tuple[Network, ...]]:
        """The local and the peer's networks, as they are negotiated."""
        if self.ipsec.mode == "transport":
            return (
                (ipaddress.ip_network(self.local.address),),
                (ipaddress.ip_network(self.peer.address),),
            )
        return self.local.cidrs, self.peer.cidrs

    @property
    def pairs(self) -> list[Pair]:
        return list(itertools.product(*self.selectors))

    @property
    def ike_settings(self) -> tuple[object, ...]:
        """Those that agree on these and on the key may share an IKE SA."""
        ends = (self.local, self.peer)
        return (*((end.address, end.identity) for end in ends), self.ike)

    def may_share_ike_sa(self, other: "Connection") -> bool:
        return (self.ike_settings, self.psk) == (other.ike_settings, other.psk)


@dataclasses.dataclass(frozen=True)
class Unreadable:
    """A connection whose stored values make no sense."""

    id: str
    reason: str


@dataclasses.dataclass(frozen=True)
class Withheld:
    """A connection of which this host knows the subnets and nothing more.

    It cannot be read, or its tunnel is on another host. Its packets must
    still not leave in clear.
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
    connections: tuple[Connection, ...]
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

    @property
    def enabled_connections(self) -> tuple[Connection, ...]:
        return tuple(
            connection
            for service in self.services
            for connection in service.connections
            if connection.enabled
        )


@dataclasses.dataclass(frozen=True)
class Reason:
    """Why a tunnel is not whole."""

    code: str
    detail: str

    @classmethod
    def of(cls, code: str, detail: str) -> "Reason":
        """Make one that any database can store, and any terminal show."""
        plain = detail.encode("ascii", "backslashreplace").decode()
        return cls(code, re.sub(r"[^ -~]", " ", plain)[:MAX_DETAIL])


@dataclasses.dataclass(frozen=True)
class ServiceReport:
    """The statuses to store for one service and some of its connections."""

    id: str
    status: str
    # Whether the status may replace PENDING_CREATE.
    ends_pending: bool
    connections: tuple[tuple[str, str], ...]
    # For those connections, and for any that is to stay pending.
    reasons: Mapping[str, Reason | None] = dataclasses.field(
        default_factory=dict
    )


@dataclasses.dataclass(frozen=True)
class Event:
    # Seconds since the epoch.
    time: float
    text: str


def covers(
    local: Iterable[Network], peer: Iterable[Network], pair: Pair
) -> bool:
    """Say whether an SA with these selectors counts for the pair."""
    # Part of a subnet does: a far end that narrowed it once would only narrow
    # it again.
    near, far = pair
    return any(map(near.overlaps, local)) and any(map(far.overlaps, peer))


@dataclasses.dataclass(frozen=True)
class Traffic:
    bytes_in: int
    bytes_out: int
    packets_in: int
    packets_out: int


@dataclasses.dataclass(frozen=True)
class IkeFacts:
    """An established IKE SA. Times are seconds from now."""

    algorithms: str
    nat_traversal: bool
    age: int
    next_rekey: int | None


@dataclasses.dataclass(frozen=True)
class ChildFacts:
    local: tuple[Network, ...]
    peer: tuple[Network, ...]
    algorithms: str
    next_rekey: int | None
    traffic: Traffic


@dataclasses.dataclass(frozen=True)
class Inspection:
    """What a daemon knows of one connection."""

    ike: IkeFacts | None = None
    children: tuple[ChildFacts, ...] = ()
    events: tuple[Event, ...] = ()
