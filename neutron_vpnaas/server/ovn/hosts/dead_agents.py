"""Which agents count as dead, and when to act on it. It only decides."""

from collections.abc import Set
import dataclasses

# So many deaths, if they are the majority, point to the network instead.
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
        """Judge the busy ones. One that is in neither other set is absent."""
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
        # While they come back one by one, the rest get their time too.
        is_recovering = now < self._held_until and self._last_dead & live
        if is_suspicious or is_recovering:
            self._held_until = now + self._down_time
        self._last_dead = dead
        return DeadAgents(dead, may_move=now >= self._held_until)
