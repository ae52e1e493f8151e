"""What the agent's loop needs of an IKE daemon and of the server.

Every method is safe to repeat. Calls for one router do not overlap unless
their docstrings say so. Calls for different routers do overlap.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
import enum
from typing import Any
from typing import Protocol
from typing import runtime_checkable

from neutron_vpnaas import model
from neutron_vpnaas.model import reasons

# Asks for another pass over the router with this id, and returns at once.
Wake = Callable[[str], None]
# Names the connections that are up on the router with this id.
Observe = Callable[[str], frozenset[str]]
# By connection id, the generation that the server holds as applied by this
# host, or 0. It is None where the stored status is not this host's.
Claims = Mapping[str, int | None]


class Failure(Exception):
    """A foreseen failure. Its text tells the operator what is wrong."""


class RouterFailure(Failure):
    """The server answered, but has nothing usable for one router."""


class Role(enum.Enum):
    # This host runs the router's daemon, and reports on it.
    ACTIVE = enum.auto()
    # Another host runs the daemon, or the router has no gateway here.
    STANDBY = enum.auto()
    # Neutron is building the router. So far it can only get its leak filter.
    ARRIVING = enum.auto()
    # The role is not known yet, so a daemon that runs is left alone.
    UNKNOWN = enum.auto()


@dataclasses.dataclass(frozen=True)
class Snapshot:
    """The server's reply to one fetch."""

    routers: Mapping[str, model.Router]
    # The stored statuses, by the id of a service or a connection.
    statuses: Mapping[str, str]
    # The routers that the reply covers, or None for all of this host's.
    scope: frozenset[str] | None = None
    # The stored reasons, by connection id. An old server sends none.
    reasons: Mapping[str, model.Reason | None] = dataclasses.field(
        default_factory=dict
    )
    # By router id, which stored statuses are this host's. An old server does
    # not say.
    claims: Mapping[str, Claims] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True)
class Placement:
    """Where a router's daemon is to run."""

    namespace: str
    # Whether packets can reach peers yet. Until then nothing is initiated.
    reachable: bool
    # Why the namespace cannot carry a connection, by connection id.
    refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # A daemon that flushes the kernel's IPsec policies when it starts calls
    # this to have ours put back.
    mend: Callable[[], None] = lambda: None
    # Earlier releases tell the leak filter through this which tunnels are up.
    follow: Callable[["Outcome"], None] = lambda outcome: None
    # The response-only connections that were up before they came here.
    active_responders: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True)
class Outcome:
    """What a daemon has found in one pass."""

    # The ids of the connections that have a child SA.
    up: frozenset[str] = frozenset()
    # Why the daemon cannot run a connection, by connection id.
    refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Seconds until the daemon needs another pass, if it does.
    look_again: float | None = None
    # Whether the router's traffic has yet to come to this host.
    arriving: bool = False
    # The pairs that have no SA at all, of connections that are up.
    gaps: Mapping[str, Sequence[model.Pair]] = dataclasses.field(
        default_factory=dict
    )
    # Why a connection does not carry all its traffic, where that is known.
    causes: Mapping[str, reasons.Cause] = dataclasses.field(
        default_factory=dict
    )
    # True while SAs of earlier settings are closing, or if the pass failed.
    may_have_old_sas: bool = False
    # What is not carried of the pairs whose SAs the peer has narrowed.
    narrowed: Mapping[str, Sequence[model.Pair]] = dataclasses.field(
        default_factory=dict
    )
    # By connection id, a sentence with what the daemon saw of its fault.
    seen: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # By connection id, when the SAs of its former settings end, in Unix time.
    pending: Mapping[str, float] = dataclasses.field(default_factory=dict)
    # The tunnels that are up, but in which BGP has taught no route.
    routeless: frozenset[str] = frozenset()

    def missing(self, connection_id: str) -> list[model.Pair]:
        """Give all that a connection which is up does not carry."""
        parts = self.narrowed, self.gaps
        return [pair for each in parts for pair in each.get(connection_id, ())]


class Daemon(Protocol):
    """One kind of IKE daemon, of which each router gets a process."""

    def start(self, wake: Wake) -> None: ...

    def is_usable(self) -> bool:
        """Say whether this host can run the daemon."""

    def apply(
        self,
        router_id: str,
        placement: Placement,
        connections: Sequence[model.SiteConnection],
    ) -> Outcome:
        """Run exactly these connections, without waiting for any peer."""

    def observe(self, router_id: str) -> frozenset[str]:
        """Name the connections that are up, and change nothing."""

    def inspect(
        self, router_id: str, connection: model.SiteConnection
    ) -> model.Inspection:
        """Describe the connection's SAs. This may overlap a pass."""

    def reset(self, router_id: str, connection_id: str) -> None:
        """Have the next pass end the connection's SAs.

        This may overlap a pass.
        """

    def stop(self, router_id: str) -> None: ...

    def existing(self) -> set[str]:
        """Name the routers that have anything on this host."""


def capabilities(daemon: Daemon) -> frozenset[str]:
    """Name what a daemon can run beyond policy-based tunnels with a key."""
    return frozenset(getattr(daemon, "capabilities", ()))


@runtime_checkable
class EndsConnections(Protocol):
    """A Daemon that can end tunnels while the rest of a pass cannot run."""

    def keep_only(
        self,
        router_id: str,
        connections: Sequence[model.SiteConnection],
        force: bool,
    ) -> None:
        """End all other connections, and start nothing.

        With `force`, a daemon that does not comply is stopped.
        """


@runtime_checkable
class StartsEarly(Protocol):
    """A Daemon that can start before it may have any connection."""

    def starting(
        self, router_id: str, namespace: str
    ) -> contextlib.AbstractContextManager[None]:
        """Start the router's first daemon, if it can, while the block runs."""


@runtime_checkable
class RenewsConnections(Protocol):
    """A Daemon that can replace SAs which the peer may have dropped."""

    def renew(self, router_id: str, connection_id: str) -> None:
        """Have the next pass end the connection's SAs, and initiate."""


@runtime_checkable
class KeepsWideSas(Protocol):
    """A Daemon that keeps an SA when one of its subnets is removed."""

    def revoked(self, router_id: str) -> Sequence[model.Pair]:
        """Give the pairs that the leak filter must keep from such SAs."""


@runtime_checkable
class CountsTraffic(Protocol):
    """A Daemon that adds up the traffic of its connections' SAs."""

    def usage(self, router_id: str) -> Mapping[str, model.Usage]:
        """Give the totals as of the last pass, by connection id.

        Those of a connection that has ended are given once more.
        """


class Server(Protocol):
    """neutron-server, as an agent sees it."""

    def fetch(self, router_ids: Collection[str] | None) -> Snapshot:
        """Ask about these routers, or all. An old server answers for all."""

    def fetch_transit(self, router_id: str) -> model.Transit | None:
        """Give the router's wiring, or None in the L3 profile."""

    def report(self, reports: Sequence[model.ServiceReport]) -> None: ...

    def release(self, router_ids: Collection[str]) -> None:
        """Withdraw this host's statuses for these routers."""


@runtime_checkable
class RelaysStepDowns(Protocol):
    """A Server that passes word between the hosts of one router."""

    def stepped_down(
        self, router_id: str, sa_ages: Mapping[str, float]
    ) -> None:
        """Give the age of each connection's IKE SA that this host has left."""


@runtime_checkable
class TakesUsage(Protocol):
    """A Server that stores the traffic of connections."""

    def report_usage(self, usage: Mapping[str, model.Usage]) -> None:
        """Give totals by connection id. A repeat counts nothing twice."""


@dataclasses.dataclass(frozen=True)
class Driver:
    """What a vpn_device_driver line names."""

    profile: str
    # It is called with the oslo.config options.
    make_daemon: Callable[[Any], Daemon]
    # Whether the line names a retired daemon, for which another stands in.
    retired: bool = dataclasses.field(default=False, compare=False)
