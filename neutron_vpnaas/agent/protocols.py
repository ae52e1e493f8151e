"""The parts that differ between profiles and between IKE daemons.

Every method is safe to repeat. Calls for one router do not overlap unless
they say so; calls for different routers do.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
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


class Failure(Exception):
    """A foreseen failure. Its text tells the operator what is wrong."""


class RouterFailure(Failure):
    """The server answered, but has nothing usable for one router."""


class Role(enum.Enum):
    # This host runs the router's daemon, and reports on it.
    ACTIVE = enum.auto()
    # Another host does.
    STANDBY = enum.auto()
    # Neutron is building the router. Only its traffic can be guarded yet.
    ARRIVING = enum.auto()
    # It is too early to tell, so whatever runs is left alone.
    UNKNOWN = enum.auto()


@dataclasses.dataclass(frozen=True)
class Snapshot:
    routers: Mapping[str, model.Router]
    # As stored, by the id of a service or a connection.
    statuses: Mapping[str, str]
    # The routers that it speaks for; None for all of this host's.
    scope: frozenset[str] | None = None
    # As stored, by connection id. An old server has none.
    reasons: Mapping[str, model.Reason | None] = dataclasses.field(
        default_factory=dict
    )


@dataclasses.dataclass(frozen=True)
class Placement:
    namespace: str
    # Whether packets can reach peers yet. Until then nothing is initiated.
    reachable: bool
    # Why this place cannot carry a connection, by connection id.
    refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Puts back the kernel's IPsec policies, after a daemon has flushed them.
    mend: Callable[[], None] = lambda: None
    # Tells the leak filter which tunnels are up, at the end of the pass.
    follow: Callable[["Outcome"], None] = lambda outcome: None


@dataclasses.dataclass(frozen=True)
class Outcome:
    # The ids of the connections that have a child SA.
    up: frozenset[str] = frozenset()
    # Why the daemon cannot run a connection, by connection id.
    refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Seconds until the daemon needs another pass, if it does.
    look_again: float | None = None
    # Whether the router's traffic has yet to come to this host.
    arriving: bool = False
    # The pairs that are missing from connections that are up.
    gaps: Mapping[str, Sequence[model.Pair]] = dataclasses.field(
        default_factory=dict
    )
    # Why the last attempt of a connection failed, where that is known.
    causes: Mapping[str, reasons.Cause] = dataclasses.field(
        default_factory=dict
    )
    # True while SAs of earlier settings are closing, or if the pass failed.
    may_have_old_sas: bool = False


class Site(Protocol):
    """The network namespace in which a router's daemon runs."""

    def start(self, wake: Wake) -> None: ...

    def role(self, router_id: str) -> Role:
        """Raise if it cannot be read. This may overlap a pass."""

    def ensure(self, router: model.Router) -> Placement:
        """While the role is unknown, write only the leak filter."""

    def remove(self, router_id: str) -> None: ...

    def existing(self) -> set[str]:
        """Name the routers that have anything on this host."""


class Daemon(Protocol):
    """One kind of IKE daemon, of which each router gets a process."""

    def start(self, wake: Wake) -> None: ...

    def is_usable(self) -> bool:
        """Say whether this host has what it takes to run one."""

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
        """Change nothing. This may overlap a pass."""

    def reset(self, router_id: str, connection_id: str) -> None:
        """Have the next pass end its SAs. This may overlap a pass."""

    def stop(self, router_id: str) -> None: ...

    def existing(self) -> set[str]:
        """Name the routers that have anything on this host."""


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


class Server(Protocol):
    """neutron-server, as an agent sees it."""

    def fetch(self, router_ids: Collection[str] | None) -> Snapshot:
        """Ask about these routers, or all. An old server answers for all."""

    def fetch_transit(self, router_id: str) -> model.Transit | None:
        """Give None in a profile that has no transit networks."""

    def report(self, reports: Sequence[model.ServiceReport]) -> None: ...


@dataclasses.dataclass(frozen=True)
class Driver:
    """What a vpn_device_driver line names."""

    profile: str
    # Takes the oslo.config options.
    make_daemon: Callable[[Any], Daemon]
    # Whether the name is that of a daemon that another has replaced.
    retired: bool = dataclasses.field(default=False, compare=False)
