"""When a host must give up its public addresses. Nothing here does I/O."""

from collections.abc import Collection
from collections.abc import Iterable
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
class Published:
    """What the Southbound database says of the VPN hosts."""

    # The views of the other hosts.
    views: Mapping[str, _bfd.View]
    # Those among them whose agents still answer Neutron's pings.
    witnesses: frozenset[str]
    # The hosts that our own view names.
    peers: frozenset[str] = frozenset()


@dataclasses.dataclass(frozen=True)
class Sessions:
    """The chassis to which this host's BFD sessions are up, or were up."""

    up: frozenset[str] = frozenset()
    down: frozenset[str] = frozenset()
    # It is None while automatic failover is off.
    vpn_hosts: frozenset[str] | None = None

    @classmethod
    def read(
        cls,
        tunnels: Iterable[tuple[str, Mapping[str, str]]],
        published: Published,
    ) -> "Sessions":
        """`tunnels` gives the far chassis and the bfd_status of each."""
        up, down = set(), set()
        for chassis, status in tunnels:
            # A reboot resets flap_count, but our view still names the peer.
            was_up = status.get("flap_count", "0") != "0" or (
                "state" in status and chassis in published.peers
            )
            if status.get("state") == "up":
                up.add(chassis)
            elif was_up:
                down.add(chassis)
        vpn_hosts = frozenset(published.views)
        return cls(frozenset(up), frozenset(down - up), vpn_hosts)

    def view(self) -> _bfd.View:
        hosts = self.vpn_hosts or frozenset()
        up, down = self.up & hosts, self.down & hosts
        # The other VPN hosts replace this one even if it still reaches a
        # compute node.
        is_isolated = _all_lost(up, down) or _all_lost(self.up, self.down)
        return _bfd.View(up, down, is_isolated)


def _all_lost(up: Collection[str], down: Collection[str]) -> bool:
    # With one session, a host cannot tell its own fault from the other's.
    return not up and len(down) >= 2


class Isolation:
    def __init__(self, chassis: str) -> None:
        self._chassis = chassis
        self._since: float | None = None
        # When the last successful write to the Southbound database began.
        self.proved_at = -math.inf

    def note(self, sessions: Sessions, now: float) -> None:
        if not sessions.view().is_isolated:
            self._since = None
        elif self._since is None:
            self._since = now

    def proof_due_at(self) -> float:
        if (since := self._since) is None:
            return math.inf
        if self.proved_at < since:
            return since
        return self.proved_at + PROOF_INTERVAL

    def fence_at(self, sessions: Sessions, published: Published) -> float:
        """Give the time from which the host's routers may run elsewhere."""
        if (since := self._since) is None:
            return math.inf
        views = {**published.views, self._chassis: sessions.view()}
        witnesses = published.witnesses | {self._chassis}
        if self._chassis in _bfd.unreachable(views, witnesses):
            return since
        if self.proved_at < since:
            return since + _FIRST_PROOF
        return self.proved_at + _LEASE
