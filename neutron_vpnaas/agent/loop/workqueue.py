"""A queue of keys, in which repeats collapse and no key runs twice at once.

Keys are served in the order in which they became due.
"""

from collections.abc import Callable
import heapq
import math
import threading
import time

# An event counts as due this many seconds before it came. So it overtakes
# timed work, but a stream of events cannot keep that work waiting for ever.
_HEAD_START = 5.0
# Each key of a backlog counts as due this long after the one before it.
_BACKLOG_SPACING = 0.5


class WorkQueue:
    """Timed work is started one key at a time, or every `stagger` seconds.

    Threads that do quick work side by side mostly wait for Python's lock.
    """

    def __init__(
        self, clock: Callable[[], float] = time.monotonic, stagger: float = 0
    ) -> None:
        self._clock, self._stagger = clock, stagger
        self._changed = threading.Condition()
        # When each waiting key became due. Each is in the order of these
        # times, and a key can be in several.
        self._urgent: dict[str, float] = {}
        self._backlog: dict[str, float] = {}
        self._routine: dict[str, float] = {}
        self._running: set[str] = set()
        # The timed key that holds up the next one, and until when.
        self._holder, self._held_until = "", -math.inf
        self._due: dict[str, float] = {}
        # A heap of timers. An entry that differs from _due is outdated.
        self._timers: list[tuple[float, str]] = []
        self._closed = False

    def add(self, key: str) -> None:
        """Queue the key for an event, with a head start on timed work."""
        with self._changed:
            self._urgent.setdefault(key, self._clock() - _HEAD_START)
            self._changed.notify_all()

    def add_to_backlog(self, key: str) -> None:
        """Queue one of possibly many keys, which later events overtake.

        A key that is added again counts as an event.
        """
        with self._changed:
            if key in self._backlog:
                self.add(key)
            elif self._backlog:
                last = next(reversed(self._backlog.values()))
                self._backlog[key] = last + _BACKLOG_SPACING
            else:
                self._backlog[key] = self._clock() - _HEAD_START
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
            if key == self._holder:
                self._held_until = -math.inf
            if again_after is not None:
                self._due[key] = self._clock() + again_after
                heapq.heappush(self._timers, (self._due[key], key))
            self._changed.notify_all()

    def wait_until_idle(self, key: str, timeout: float) -> bool:
        """Wait for the passes that have been asked for so far."""
        places = self._urgent, self._backlog, self._running
        with self._changed:
            if key in self._backlog:
                self.add(key)
            return self._changed.wait_for(
                lambda: all(key not in each for each in places), timeout
            )

    def describe(self) -> dict[str, object]:
        with self._changed:
            return {
                "running": sorted(self._running),
                "urgent": list(self._urgent),
                "backlog": list(self._backlog),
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
        asked = [*self._first(self._urgent), *self._first(self._backlog)]
        now = self._clock()
        timed = []
        if now >= self._held_until:
            timed, self._held_until = self._first(self._routine), -math.inf
        if not (asked or timed):
            return None
        _, key = first = min(asked + timed)
        if first in timed:
            self._holder, self._held_until = key, now + self._stagger
        for times in (self._urgent, self._backlog, self._routine, self._due):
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
        times = [due for due, _ in self._timers[:1]]
        if self._routine and self._held_until > -math.inf:
            times.append(self._held_until)
        return min(times) - self._clock() if times else None
