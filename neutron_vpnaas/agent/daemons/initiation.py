"""The timer that spaces out the attempts to initiate a connection."""

import random

from neutron_vpnaas.agent import backoff

_FIRST_DELAY = 2.0


class Initiator:
    """Times the attempts of one connection. The first is due at once."""

    def __init__(
        self, first: float | None = None, pause: float = 0.25
    ) -> None:
        # The jitter keeps the two ends from initiating at the same moment.
        first = first or _FIRST_DELAY * random.uniform(1, 1.5)
        self._retry = backoff.Backoff(first, backoff.MAX_INITIATION_DELAY)
        self._pause = pause
        self._whole_since: float | None = None
        self.due = self.postponed_at = float("-inf")

    def is_due(self, is_whole: bool, now: float) -> bool:
        """A connection is whole when none of its subnet pairs is down."""
        if is_whole:
            if self._whole_since is None:
                self._whole_since = now
        elif self._whole_since is not None:
            if now - self._whole_since >= backoff.TUNNEL_STEADY_AFTER:
                self._retry.reset()
            self._whole_since = None
            self.postpone(now, self._pause)
        return not is_whole and now >= self.due

    def postpone(self, now: float, share: float = 1) -> float:
        """Wait for this share of the next delay, and return the seconds."""
        delay = self._retry.next_delay() * share
        self.postponed_at, self.due = now, now + delay
        return delay

    def hurry(self) -> None:
        """Start the delays anew, since the last attempt has made progress."""
        self._retry.reset()
        self.due = min(self.due, self.postponed_at + self._retry.next_delay())

    def should_initiate(self, is_whole: bool, now: float) -> bool:
        if is_due := self.is_due(is_whole, now):
            self.postpone(now)
        return is_due
