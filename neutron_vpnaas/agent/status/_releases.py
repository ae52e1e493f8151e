"""When a host withdraws the statuses of a router that it no longer runs.

Such a host reports nothing. Unless another takes over, its last ACTIVE would
stay for ever.
"""

from collections.abc import Callable
import time

from neutron_vpnaas.agent import protocols

# The new primary of an HA router mostly reports within this time.
_STANDBY_PATIENCE = 3.0
# After the agent's start, Neutron can take this long to get to a router.
_UNKNOWN_PATIENCE = 60.0


class Releases:
    """Calls for one router must not overlap, as in a pass."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._inactive_since: dict[str, float] = {}
        # The routers whose statuses the server must still be told to withdraw.
        self.due: set[str] = set()

    def forget(self, router_id: str) -> None:
        self._inactive_since.pop(router_id, None)
        self.due.discard(router_id)

    def note_inactive(
        self,
        router_id: str,
        role: protocols.Role,
        observe: protocols.Observe,
    ) -> float | None:
        """Note a pass over a router whose stored statuses are this host's.

        Give the seconds after which another pass is to release it.
        """
        now = self._clock()
        is_standby = role is protocols.Role.STANDBY
        patience = _STANDBY_PATIENCE if is_standby else _UNKNOWN_PATIENCE
        wait = self._inactive_since.setdefault(router_id, now) + patience - now
        if wait > 0:
            return wait
        if not is_standby and observe(router_id):
            # The daemon of an earlier agent still carries traffic.
            self._inactive_since[router_id] = now
            return patience
        self.due.add(router_id)
        return None
