"""A queue of keys, in which repeats collapse and no key runs twice at once.

Keys are served in the order in which they became due.
"""

from collections.abc import Callable
import heapq
import threading
import time

# An event counts as due this many seconds before it came. So it overtakes
# timed work, but a stream of events cannot keep that work waiting for ever.
_HEAD_START = 5.0


class WorkQueue:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._changed = threading.Condition()
        # When each waiting key became due, by an event or by its timer. Both
        # are in the order of these times, and a key can be in both.
        self._urgent: dict[str, float] = {}
        self._routine: dict[str, float] = {}
        self._running: set[str] = set()
        self._due: dict[str, float] = {}
        # A heap of timers. An entry that differs from _due is outdated.
        self._timers: list[tuple[float, str]] = []
        self._closed = False

    def add(self, key: str) -> None:
        """Queue the key for an event, with a head start on timed work."""
        with self._changed:
            self._urgent.setdefault(key, self._clock() - _HEAD_START)
            self._changed.notify_all()

    def take(self, block: bool = True) -> str | None:
        """Claim a key until done() is called. Give None once closed."""
        with self._changed:
            while not self._closed:
                self._release_timers()
                key = self._claim()
                if key is not None or not block:
                    return key
                self._changed.wait(self._until_next_timer())
            return None

    def done(self, key: str, again_after: float | None = None) -> None:
        """Release the key, and perhaps queue it again after some seconds."""
        with self._changed:
            self._running.remove(key)
            if again_after is not None:
                self._due[key] = self._clock() + again_after
                heapq.heappush(self._timers, (self._due[key], key))
            self._changed.notify_all()

    def wait_until_idle(self, key: str, timeout: float) -> bool:
        """Wait for the passes that add() has asked for so far."""
        with self._changed:
            return self._changed.wait_for(
                lambda: key not in self._urgent and key not in self._running,
                timeout,
            )

    def describe(self) -> dict[str, object]:
        with self._changed:
            return {
                "running": sorted(self._running),
                "urgent": list(self._urgent),
                "routine": list(self._routine),
                "seconds_until_due": {
                    key: round(due - self._clock(), 1)
                    for key, due in self._due.items()
                },
            }

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def _claim(self) -> str | None:
        firsts = [*self._first(self._urgent), *self._first(self._routine)]
        if not firsts:
            return None
        _, key = min(firsts)
        for times in (self._urgent, self._routine, self._due):
            times.pop(key, None)
        self._running.add(key)
        return key

    def _first(self, waiting: dict[str, float]) -> list[tuple[float, str]]:
        """Give the first due time and key that can be claimed, if any."""
        for key, due in waiting.items():
            if key not in self._running:
                return [(due, key)]
        return []

    def _release_timers(self) -> None:
        now = self._clock()
        while self._timers and self._timers[0][0] <= now:
            due, key = heapq.heappop(self._timers)
            if self._due.get(key) == due:
                self._routine[key] = due

    def _until_next_timer(self) -> float | None:
        return self._timers[0][0] - self._clock() if self._timers else None
