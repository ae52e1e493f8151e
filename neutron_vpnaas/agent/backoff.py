"""Delays that double up to a cap."""

MAX_INITIATION_DELAY = 30.0
# The backoff starts anew only after a tunnel was up for this many seconds.
TUNNEL_STEADY_AFTER = 10.0


class Backoff:
    def __init__(self, first: float, cap: float) -> None:
        self._first = first
        self._cap = cap
        self._next = first

    def next_delay(self) -> float:
        delay = self._next
        self._next = min(delay * 2, self._cap)
        return delay

    def reset(self) -> None:
        self._next = self._first
