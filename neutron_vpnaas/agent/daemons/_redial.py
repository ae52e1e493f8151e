"""When response-only connections initiate. Nothing here has effects.

After a move or a crash, the peer still holds an SA that no daemon knows.
Unless we call it, only its dead peer detection brings the tunnel back.
"""

from collections.abc import Set
import dataclasses

from neutron_vpnaas.agent import protocols

WINDOW = 10.0
# A rekey can hide an SA for a moment.
_DOWN_FOR_GOOD = 2.0


@dataclasses.dataclass(frozen=True)
class Step:
    initiate: frozenset[str] = frozenset()
    # The connections that are to be reset, so that the daemon stops trying.
    # pluto would otherwise revive a connection that it has once initiated.
    give_up: frozenset[str] = frozenset()
    look_again: float | None = None


class Redial:
    """Lets one router's responders initiate for a while after a start."""

    def __init__(self) -> None:
        self._up: set[str] = set()
        # The connections that were up before the daemon started.
        self._owed: set[str] = set()
        self._served: set[str] = set()
        # An adopted daemon has its SAs, so it starts with a closed window.
        self._until: float | None = float("-inf")
        self._initiated: set[str] = set()
        self._down_since: dict[str, float] = {}

    def daemon_starts(self) -> None:
        self._owed, self._served, self._until = self._up, set(), None
        self._initiated, self._down_since = set(), {}

    def renew(self, ids: Set[str]) -> None:
        """Initiate these again, although the daemon stays."""
        self._owed, self._served = set(ids), self._up - ids
        self._until = None

    def step(
        self,
        responders: Set[str],
        placement: protocols.Placement,
        outcome: protocols.Outcome,
        now: float,
    ) -> Step:
        """`responders` names the connections that may call their peers."""
        up, is_reachable = outcome.up, placement.reachable
        if self._until is None and is_reachable:
            self._until = now + WINDOW
        self._served |= {id_ for id_ in up if not outcome.gaps.get(id_)}
        left = WINDOW if self._until is None else self._until - now
        owed = (self._owed | placement.active_responders) - self._served
        self._owed = owed.intersection(responders) if left > 0 else set()
        self._up = self._owed | up
        self._initiated &= responders
        initiate = self._owed if is_reachable else set()
        self._initiated |= initiate
        self._down_since = {
            id_: self._down_since.get(id_, now)
            for id_ in self._initiated - initiate - up
        }
        waits = {
            id_: since + _DOWN_FOR_GOOD - now
            for id_, since in self._down_since.items()
        }
        give_up = frozenset(id_ for id_ in waits if waits[id_] <= 0)
        self._initiated -= give_up
        due = [*waits.values(), *([left] if initiate else [])]
        look_again = max(min(due), 0) if due else None
        return Step(frozenset(initiate), give_up, look_again)
