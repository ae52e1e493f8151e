"""Delays that double up to a cap."""

MAX_INITIATION_DELAY = 30.0
# A tunnel that keeps dropping sooner than this goes on backing off.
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
