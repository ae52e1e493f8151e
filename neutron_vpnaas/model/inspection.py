"""What an IKE daemon knows about a connection's SAs."""

from collections.abc import Iterable
import dataclasses

from neutron_vpnaas.model.connection import Network
from neutron_vpnaas.model.connection import Pair


@dataclasses.dataclass(frozen=True)
class Event:
    # Seconds since the epoch.
    time: float
    text: str


def covers(
    local: Iterable[Network], peer: Iterable[Network], pair: Pair
) -> bool:
    """Say whether an SA with these selectors carries any part of the pair."""
    near, far = pair
    return any(map(near.overlaps, local)) and any(map(far.overlaps, peer))


@dataclasses.dataclass(frozen=True)
class Traffic:
    bytes_in: int
    bytes_out: int
    packets_in: int
    packets_out: int


@dataclasses.dataclass(frozen=True)
class Usage:
    """Totals that only grow. When counting starts anew, the epoch changes."""

    epoch: str
    traffic: Traffic


@dataclasses.dataclass(frozen=True)
class IkeFacts:
    """An established IKE SA. Times are seconds from now."""

    algorithms: str
    nat_traversal: bool
    age: int
    next_rekey: int | None
    # Where the peer's packets come from, as far as the daemon says.
    peer_address: str | None = None
    peer_port: int | None = None
    has_ppk: bool = False
    # The API's word for it, such as "mlkem768".
    additional_key_exchange: str | None = None


@dataclasses.dataclass(frozen=True)
class ChildFacts:
    local: tuple[Network, ...]
    peer: tuple[Network, ...]
    algorithms: str
    next_rekey: int | None
    traffic: Traffic
    # Whether the selectors name a protocol or a port.
    has_ports: bool = False


@dataclasses.dataclass(frozen=True)
class Inspection:
    """What a daemon knows of one connection."""

    ike: IkeFacts | None = None
    children: tuple[ChildFacts, ...] = ()
    events: tuple[Event, ...] = ()
