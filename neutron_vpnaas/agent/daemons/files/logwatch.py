"""One thread that wakes a router when its daemon logs news, or dies."""

from collections.abc import Callable
import contextlib
import dataclasses
import os
import pathlib
import threading
from typing import Any

from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols

# Waiting this long makes a burst of lines cause only one pass.
_GATHER_MILLISECONDS = 50
MAX_LOG_BYTES = 4 << 20


@dataclasses.dataclass
class _Log:
    router_id: str
    path: pathlib.Path
    offset: int
    # It takes a line, and says whether the router needs a pass.
    read: Callable[[str], bool]


class LogWatcher:
    def __init__(self, wake: protocols.Wake) -> None:
        self._wake = wake
        with _failures.needing_package("inotify_simple"):
            import inotify_simple
        self._inotify, self._flags = (
            inotify_simple.INotify(),
            inotify_simple.flags,
        )
        self._lock = threading.Lock()
        self._logs: dict[int, _Log] = {}

    def start(self) -> None:
        threading.Thread(
            name="vpn-log-events", target=self._run, daemon=True
        ).start()

    def watch(
        self, router_id: str, path: pathlib.Path, read: Callable[[str], bool]
    ) -> None:
        """Follow the log, and limit its size, until it is deleted."""
        with self._lock:
            mask = self._flags.MODIFY | self._flags.CLOSE_WRITE
            handle = self._inotify.add_watch(path, mask)
            if handle not in self._logs:
                self._logs[handle] = _Log(
                    router_id, path, path.stat().st_size, read
                )

    def _run(self) -> None:
        while True:
            events = self._inotify.read(read_delay=_GATHER_MILLISECONDS)
            with self._lock:
                woken = {each for e in events for each in self._routers(e)}
            for router_id in woken:
                self._wake(router_id)

    def _routers(self, event: Any) -> list[str]:
        if event.mask & self._flags.Q_OVERFLOW:
            return [log.router_id for log in self._logs.values()]
        if event.mask & self._flags.IGNORED:
            self._logs.pop(event.wd, None)
        log = self._logs.get(event.wd)
        if log and (
            event.mask & self._flags.CLOSE_WRITE or self._has_news(log)
        ):
            return [log.router_id]
        return []

    def _has_news(self, log: _Log) -> bool:
        with contextlib.suppress(OSError), log.path.open("rb") as file:
            if file.seek(0, os.SEEK_END) < log.offset:
                # Someone has truncated it.
                log.offset = 0
            file.seek(log.offset)
            # A line that is still being written is read again later.
            lines = file.read().rpartition(b"\n")[0]
            log.offset += len(lines)
            news = list(
                map(log.read, lines.decode(errors="replace").split("\n"))
            )
            if log.offset > MAX_LOG_BYTES:
                os.truncate(log.path, 0)
                log.offset = 0
                return True
            return any(news)
        return True
