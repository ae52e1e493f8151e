"""Which agents count as dead, and when to act. Nothing here does I/O."""

from collections.abc import Set
import dataclasses

# If this many agents are dead, and they are the majority, the cause is more
# likely the network.
_SUSPICIOUS_DEATHS = 3


@dataclasses.dataclass(frozen=True)
class DeadAgents:
    dead: frozenset[str]
    may_move: bool


class DeadAgentTracker:
    def __init__(self, down_time: float) -> None:
        self._down_time = down_time
        self._absent_since: dict[str, float] = {}
        self._held_until = float("-inf")
        self._last_dead: frozenset[str] = frozenset()

    def update(
        self, busy: Set[str], live: Set[str], silent: Set[str], now: float
    ) -> DeadAgents:
        """Find the dead among the agents that have routers.

        Those are the `busy` ones. One that is neither live nor silent has no
        chassis at present.
        """
        # A chassis is also absent while its ovn-controller restarts.
        self._absent_since = {
            id_: self._absent_since.get(id_, now)
            for id_ in busy - live - silent
        }
        dead = frozenset(busy & silent) | {
            id_
            for id_, since in self._absent_since.items()
            if now - since >= self._down_time
        }
        is_suspicious = len(dead) >= _SUSPICIOUS_DEATHS and len(dead) > len(
            live
        )
        # While agents return one by one, the others get time to return too.
        is_recovering = now < self._held_until and self._last_dead & live
        if is_suspicious or is_recovering:
            self._held_until = now + self._down_time
        self._last_dead = dead
        return DeadAgents(dead, may_move=now >= self._held_until)
