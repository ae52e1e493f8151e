"""One IPsec site connection. Algorithms keep the API's spelling."""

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
