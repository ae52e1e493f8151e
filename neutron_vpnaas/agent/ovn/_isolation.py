"""When a host must give up its public addresses. Nothing here does I/O."""

from collections.abc import Mapping
import dataclasses
import math

from neutron_vpnaas.wire import _bfd

# An isolated host writes to the Southbound database at this interval. Each
# write shows for _LEASE seconds that the host would hear of a failover.
PROOF_INTERVAL = 4.0
_LEASE = 10.0
# The first write after the last session has gone must succeed in this time.
_FIRST_PROOF = 1.0


@dataclasses.dataclass(frozen=True)
class Sessions:
    """The chassis to which this host's BFD sessions are up, or were up."""

    up: frozenset[str] = frozenset()
    down: frozenset[str] = frozenset()

    @property
    def is_isolated(self) -> bool:
        # With one session, a host cannot tell its own fault from the other's.
        return not self.up and len(self.down) >= 2

    def view(self, vpn_hosts: Mapping[str, _bfd.View]) -> _bfd.View:
        return _bfd.View(
            self.up.intersection(vpn_hosts),
            self.down.intersection(vpn_hosts),
            self.is_isolated,
        )


class Isolation:
    def __init__(self, chassis: str) -> None:
        self._chassis = chassis
        self._since: float | None = None
        # When the last successful write to the Southbound database began.
        self.proved_at = -math.inf

    def note(self, sessions: Sessions, now: float) -> None:
        if not sessions.is_isolated:
            self._since = None
        elif self._since is None:
            self._since = now

    def proof_due_at(self) -> float:
        if (since := self._since) is None:
            return math.inf
        if self.proved_at < since:
            return since
        return self.proved_at + PROOF_INTERVAL

    def fence_at(
        self, sessions: Sessions, others: Mapping[str, _bfd.View]
    ) -> float:
        """Give the time from which the host's routers may run elsewhere."""
        if (since := self._since) is None:
            return math.inf
        views = {**others, self._chassis: sessions.view(others)}
        if self._chassis in _bfd.unreachable(views, views):
            return since
        if self.proved_at < since:
            return since + _FIRST_PROOF
        return self.proved_at + _LEASE
