"""A pass over a router is a list of steps that run under one role.

Each profile supplies a Namespace with its steps. The reconciler runs them in
order, then the daemon's step, and removes them in reverse.
"""

from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
from typing import Protocol

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols

# Reading the kernel's state back starts processes, so a step trusts what it
# has written for this many seconds.
RECHECK_AFTER = 300.0


@dataclasses.dataclass
class Pass:
    """What the steps of one pass are told, and what they tell each other."""

    router: model.Router
    # It is UNKNOWN if the role could not be read. Tunnels are then left alone.
    role: protocols.Role
    # The namespace for the daemon, or None if this host has none yet.
    namespace: str | None
    # Whether each step must compare the kernel's state with what it wants.
    recheck: bool = False
    # Whether a daemon has just started, which may flush the IPsec policies.
    daemon_restarted: bool = False
    # Whether packets can reach the peers. Until then nothing is initiated.
    reachable: bool = False
    # Why the namespace cannot carry a connection, by connection id.
    refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # The router's subnets, as far as the namespace is attached to them.
    own_subnets: Sequence[str] = ()
    gateway_mtu: int = 1500
    # What the daemon's step has found.
    outcome: protocols.Outcome = dataclasses.field(
        default_factory=protocols.Outcome
    )


class Step(Protocol):
    """One part of a router's VPN. Both methods are safe to repeat."""

    def ensure(self, this: Pass) -> None:
        """Make this part right. An exception skips the steps after it."""

    def remove(self, router_id: str) -> None:
        """Remove this part, even if an earlier agent has made it."""


class Namespace(Protocol):
    """The network namespaces in which one profile runs its daemons."""

    @property
    def steps(self) -> Sequence[Step]:
        """Give the steps that come before the daemon, in their order."""

    def start(self, wake: protocols.Wake) -> None:
        """Begin to call `wake` for each router whose namespace changes."""

    def role(self, router_id: str) -> protocols.Role:
        """Raise if the role cannot be read. This may overlap a pass."""

    def name(self, router_id: str) -> str | None:
        """Name the namespace for the router's daemon, if this host has it."""

    def is_needed(self, router_id: str) -> bool:
        """Say whether the router's VPN traffic can cross this host."""

    def follow(self, this: Pass) -> None:
        """Adjust the leak filter to the SAs that the daemon's step found."""

    def existing(self) -> set[str]:
        """Name the routers that have anything on this host."""


class Routing(Protocol):
    """What route-based connections need before and after the daemon's work."""

    def prepare(self, this: Pass) -> None:
        """Make the tunnels' devices and filter, or refuse the connections."""

    def follow(
        self, router: model.Router, outcome: protocols.Outcome
    ) -> protocols.Outcome:
        """Route into the tunnels that are up, and complete the outcome."""

    def keep_only(self, router: model.Router) -> None:
        """Stop using the tunnels that the router no longer has."""

    def close_sessions(self, router_id: str) -> None:
        """Stop BGP, while the tunnels can still carry its farewell."""

    def remove(self, router_id: str) -> None: ...


class NoRouting:
    """A Routing that refuses all route-based connections."""

    def prepare(self, this: Pass) -> None:
        routed = (c.id for c in this.router.enabled_connections if c.routing)
        why = "this agent runs no route-based connection"
        this.refused = {**dict.fromkeys(routed, why), **this.refused}

    def follow(
        self, router: model.Router, outcome: protocols.Outcome
    ) -> protocols.Outcome:
        return outcome

    def keep_only(self, router: model.Router) -> None:
        """No tunnel is in use."""

    def close_sessions(self, router_id: str) -> None:
        """There is no session."""

    def remove(self, router_id: str) -> None:
        """Nothing was made."""


def ensure(namespace: Namespace, this: Pass) -> None:
    """Run the namespace's steps, or remove them if they are not needed."""
    if namespace.is_needed(this.router.id):
        for step in namespace.steps:
            step.ensure(this)
    else:
        remove(namespace, this.router.id)


def remove(namespace: Namespace, router_id: str) -> None:
    for step in reversed(namespace.steps):
        step.remove(router_id)


def after_daemon_restart(namespace: Namespace, this: Pass) -> None:
    """Put back at once what the start of a daemon has flushed."""
    again = dataclasses.replace(this, recheck=False, daemon_restarted=True)
    ensure(namespace, again)
