"""What an agent reports."""

from collections.abc import Mapping
import dataclasses
import re

MAX_DETAIL = 1024


@dataclasses.dataclass(frozen=True)
class Reason:
    """Why a tunnel is not fully up."""

    code: str
    detail: str
    # A route-based connection has the status of each of its tunnels here. The
    # detail names them all, so they need not be compared.
    tunnels: tuple["TunnelStatus", ...] = dataclasses.field(
        default=(), compare=False
    )

    @classmethod
    def of(cls, code: str, detail: str) -> "Reason":
        """Make a reason that any database can store and any terminal show."""
        plain = detail.encode("ascii", "backslashreplace").decode()
        return cls(code, re.sub(r"[^ -~]", " ", plain)[:MAX_DETAIL])


@dataclasses.dataclass(frozen=True)
class TunnelStatus:
    status: str
    reason: Reason | None


@dataclasses.dataclass(frozen=True)
class ServiceReport:
    """The statuses to store for one service and some of its connections."""

    id: str
    status: str
    # Whether the status may replace PENDING_CREATE.
    ends_pending: bool
    connections: tuple[tuple[str, str], ...]
    # The reasons of those connections, and of any that is to stay pending.
    reasons: Mapping[str, Reason | None] = dataclasses.field(
        default_factory=dict
    )
    # The generation that each of those statuses is about, where it is known.
    generations: Mapping[str, int] = dataclasses.field(default_factory=dict)
