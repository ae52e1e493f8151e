"""One IPsec site connection. Algorithms keep the API's spelling."""

from collections.abc import Mapping
import dataclasses
import ipaddress
import itertools
import re
from typing import Any
from typing import assert_never

from neutron_vpnaas import constants
from neutron_vpnaas.model import _key_ids

Address = ipaddress.IPv4Address | ipaddress.IPv6Address
Interface = ipaddress.IPv4Interface | ipaddress.IPv6Interface
Network = ipaddress.IPv4Network | ipaddress.IPv6Network
# A local network and one of the peer's.
Pair = tuple[Network, Network]

# A name holds no colon, because strongSwan splits a line of ipsec.secrets at
# a colon even inside quotes.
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

    @property
    def has_pfs(self) -> bool:
        return self.group != constants.NO_PFS


@dataclasses.dataclass(frozen=True)
class Ike:
    """The settings of phase 1. The first proposal is the preferred one."""

    version: int
    aggressive: bool
    proposals: tuple[Proposal, ...]
    lifetime: int
    # Every proposal requires this after its own group, as in RFC 9370.
    additional_key_exchange: str | None = None

    @property
    def summary(self) -> str:
        mode = "aggressive" if self.aggressive else "main"
        version = "IKEv2" if self.version == 2 else f"IKEv1 in {mode} mode"
        offers = (
            f"{each.encryption}, {each.auth} and DH {each.group}"
            for each in self.proposals
        )
        more = _followed_by(self.additional_key_exchange)
        return f"{version} with {'; or '.join(offers)}{more}"


@dataclasses.dataclass(frozen=True)
class Ipsec:
    """The settings of phase 2. The first proposal is the preferred one."""

    protocol: str
    mode: str
    proposals: tuple[Proposal, ...]
    lifetime: int
    additional_key_exchange: str | None = None

    def algorithms_in(self, proposal: Proposal) -> tuple[str, ...]:
        """Leave out the cipher for AH, and the hash for an AEAD cipher."""
        if self.protocol == "ah":
            return (proposal.auth,)
        if is_aead(proposal.encryption):
            return (proposal.encryption,)
        return proposal.encryption, proposal.auth

    @property
    def summary(self) -> str:
        offers = (
            f"{', '.join(self.algorithms_in(each))} and "
            + (f"PFS {each.group}" if each.has_pfs else "no PFS")
            for each in self.proposals
        )
        return (
            f"{self.protocol.upper()} in {self.mode} mode with "
            f"{'; or '.join(offers)}"
            f"{_followed_by(self.additional_key_exchange)}"
        )


def _followed_by(key_exchange: str | None) -> str:
    if not key_exchange:
        return ""
    return f", and {key_exchange} as an additional key exchange"


@dataclasses.dataclass(frozen=True)
class DeadPeerDetection:
    action: str
    interval: int
    timeout: int


@dataclasses.dataclass(frozen=True)
class Identity:
    """An IKE identity."""

    # It is "address", "name", "email", "dn" or "keyid".
    kind: str
    # A key id has its bytes here, in hexadecimal.
    text: str

    @property
    def legible(self) -> str:
        is_key_id = self.kind == "keyid"
        return _key_ids.legible(self.text) if is_key_id else self.text


@dataclasses.dataclass(frozen=True)
class Endpoint:
    """One of the two gateways of a tunnel."""

    address: Address
    identity: Identity

    @property
    def is_dynamic(self) -> bool:
        """Say whether this is a peer that may call from any address."""
        return self.address.is_unspecified


@dataclasses.dataclass(frozen=True)
class Tunnel:
    local: Endpoint
    peer: Endpoint


@dataclasses.dataclass(frozen=True)
class PreSharedKey:
    secret: str = dataclasses.field(repr=False)
    # The order in which the router's keys and identities were set. It is None
    # where an earlier release set them.
    rank: int | None = None
    # During a rotation, the key that this one replaces.
    previous: "PreSharedKey | None" = None
    # Only a previous key has this: when it stops working, in Unix time.
    expires_at: float | None = None


_NO_KEY = PreSharedKey("")


@dataclasses.dataclass(frozen=True)
class Certificate:
    """What authenticates the two ends by signatures. All of it is PEM."""

    # Our own certificate comes first, and then those of its CAs.
    chain: str
    private_key: str = dataclasses.field(repr=False)
    # The peer's certificate must lead to one of these, and the root is here.
    ca: str
    crl: str | None = None


@dataclasses.dataclass(frozen=True)
class Ppk:
    """A post-quantum pre-shared key, as in RFC 8784."""

    id: str
    secret: str = dataclasses.field(repr=False)


@dataclasses.dataclass(frozen=True)
class Subnets:
    """The traffic of a connection. Both sides have one IP version."""

    local: tuple[Network, ...]
    peer: tuple[Network, ...]

    @property
    def version(self) -> int:
        return self.local[0].version


@dataclasses.dataclass(frozen=True)
class Bgp:
    local_asn: int
    peer_asn: int
    hold_time: int
    max_prefixes: int
    bfd: bool
    multipath: bool


@dataclasses.dataclass(frozen=True)
class RoutedTunnel:
    """One tunnel of a route-based connection."""

    # This is what the IKE daemon gets. It has an id of its own, this tunnel
    # alone, and selectors for all addresses.
    connection: "SiteConnection"
    # The local and the peer's address within the tunnel. BGP needs them.
    inside: tuple[Address, Address] | None


@dataclasses.dataclass(frozen=True)
class Routing:
    """How a route-based connection leads its traffic into its tunnels."""

    tunnels: tuple[RoutedTunnel, ...]
    # Without BGP, the first tunnel that is up takes all the peer CIDRs.
    bgp: Bgp | None


@dataclasses.dataclass(frozen=True)
class SiteConnection:
    id: str
    # This is False when the connection or its service is disabled.
    enabled: bool
    auth: PreSharedKey | Certificate
    traffic: Subnets
    tunnels: tuple[Tunnel, ...]
    initiates: bool
    dpd: DeadPeerDetection
    ike: Ike
    ipsec: Ipsec
    # This is False for a connection that upstream created, whose far end may
    # rely on algorithms outside the policy.
    strict: bool
    mtu: int
    # Operators' templates get the service as the server sent it. It holds
    # this connection alone, and no key.
    template_fields: Mapping[str, Any] = dataclasses.field(
        default_factory=dict, repr=False, compare=False
    )
    # This is None for a policy-based connection.
    routing: Routing | None = None
    # Only the connection of a RoutedTunnel has this: the id of the XFRM
    # interface to which its SAs are bound.
    interface_id: int = 0
    # With this, no IKE SA may come up without it.
    ppk: Ppk | None = None
    # The server could not decrypt some of its secrets, and those are empty.
    secrets_lost: bool = dataclasses.field(default=False, repr=False)

    @property
    def shared_key(self) -> PreSharedKey:
        """Give the pre-shared key. With certificates, it is an empty one."""
        return self.auth if isinstance(self.auth, PreSharedKey) else _NO_KEY

    @property
    def certificate(self) -> Certificate | None:
        return self.auth if isinstance(self.auth, Certificate) else None

    @property
    def credentials(self) -> tuple[object, ...]:
        """Give all that authenticates an IKE SA, to be compared."""
        return self.shared_key.secret, self.certificate, self.ppk

    @property
    def per_tunnel(self) -> tuple["SiteConnection", ...]:
        """Give the connections that the IKE daemon gets for this one."""
        if self.routing is None:
            return (self,)
        return tuple(each.connection for each in self.routing.tunnels)

    @property
    def tunnel(self) -> Tunnel:
        """Give the only tunnel, for code that cannot handle several."""
        (only,) = self.tunnels
        return only

    @property
    def selectors(self) -> tuple[tuple[Network, ...], tuple[Network, ...]]:
        """Give the local and the peer's networks, as they are negotiated."""
        match self.traffic:
            case Subnets() if self.ipsec.mode == "transport":
                return (
                    (ipaddress.ip_network(self.tunnel.local.address),),
                    (ipaddress.ip_network(self.tunnel.peer.address),),
                )
            case Subnets(local, peer):
                return local, peer
            case _:
                assert_never(self.traffic)

    @property
    def pairs(self) -> list[Pair]:
        return list(itertools.product(*self.selectors))

    @property
    def ike_settings(self) -> tuple[object, ...]:
        """Connections that agree on these and the key may share an IKE SA."""
        ike = self.ike
        ends = self.tunnels, self.interface_id
        offer = ike.proposals, ike.additional_key_exchange
        return *ends, ike.version, ike.aggressive, *offer

    def may_share_ike_sa(self, other: "SiteConnection") -> bool:
        return (
            self.ike_settings == other.ike_settings
            and self.credentials == other.credentials
        )

    def shares_pairs_with(self, other: "SiteConnection") -> bool:
        sides = zip(self.selectors, other.selectors, strict=True)
        return self.interface_id == other.interface_id and all(
            not set(own).isdisjoint(theirs) for own, theirs in sides
        )
