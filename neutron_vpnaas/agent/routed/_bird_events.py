"""Wakes a router when its BIRD has news, or dies."""

import contextlib
import dataclasses
import math
import pathlib
import selectors
import threading
import time

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.routed import _bird_control

# The messages of this many seconds cause one pass.
_GATHERING = 0.1
# A peer that keeps changing its routes causes this many passes in quick
# succession, and then one at this interval.
_BURST, _INTERVAL = 30, 2.0


@dataclasses.dataclass
class _Feed:
    control: _bird_control.Control
    # Each pass moves this time on by the interval.
    booked_until: float = -math.inf

    def next_turn(self, now: float) -> float:
        self.booked_until = max(self.booked_until, now) + _INTERVAL
        return self.booked_until - _BURST * _INTERVAL

    def discard_messages(self) -> bool:
        """Say whether BIRD is still there. A pass lists the sessions."""
        try:
            return bool(self.control.socket.recv(1 << 20))
        except OSError as error:
            return isinstance(error, BlockingIOError)


class Watcher:
    """Its one thread starts when the first router needs BGP."""

    def __init__(self) -> None:
        self.wake: protocols.Wake = lambda router_id: None
        self._lock = threading.Lock()
        self._feeds: dict[str, _Feed] = {}
        self._selector: selectors.EpollSelector | None = None

    def watch(self, router_id: str, path: pathlib.Path) -> None:
        if router_id in self._feeds:
            return
        control = _bird_control.Control(path)
        with contextlib.ExitStack() as on_error:
            on_error.callback(control.close)
            control.ask("echo all")
            on_error.pop_all()
        control.socket.setblocking(False)
        with self._lock:
            if self._selector is None:
                self._selector = selectors.EpollSelector()
                threading.Thread(
                    name="vpn-bird-events", target=self._run, daemon=True
                ).start()
            self._feeds[router_id] = _Feed(control)
            self._selector.register(
                control.socket, selectors.EVENT_READ, router_id
            )

    def forget(self, router_id: str) -> None:
        with self._lock:
            self._close(router_id)

    def _run(self) -> None:
        assert self._selector
        due: dict[str, float] = {}
        while True:
            ready = self._selector.select(_GATHERING if due else None)
            now = time.monotonic()
            with self._lock:
                for router_id in self._feeds.keys() & {
                    k.data for k, _ in ready
                }:
                    feed = self._feeds[router_id]
                    if not feed.discard_messages():
                        self._close(router_id)
                        due[router_id] = now
                    elif router_id not in due:
                        due[router_id] = feed.next_turn(now)
            for router_id in [id_ for id_, at in due.items() if at <= now]:
                del due[router_id]
                self.wake(router_id)
            time.sleep(_GATHERING)

    def _close(self, router_id: str) -> None:
        if self._selector and (feed := self._feeds.pop(router_id, None)):
            self._selector.unregister(feed.control.socket)
            feed.control.close()
