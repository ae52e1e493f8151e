"""BIRD's control socket: commands, and the messages that wake the agent."""

import contextlib
import pathlib
import selectors
import threading
import time

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir

_TIMEOUT = 3.0
_CODE_LENGTH = 4
# The codes of BIRD's errors begin with these.
_ERRORS = ("8", "9")
# A peer that keeps changing its routes causes a pass at most this often.
_PAUSE = 0.1


class Control:
    def __init__(self, path: pathlib.Path) -> None:
        self.socket = statedir.connect(path, _TIMEOUT)
        self._lines = self.socket.makefile(encoding="ascii", errors="replace")
        try:
            self._reply()
        except BaseException:
            self.close()
            raise

    def ask(self, command: str) -> list[str]:
        """Give the lines of the reply, without their codes."""
        self.socket.sendall(f"{command}\n".encode())
        return self._reply()

    def close(self) -> None:
        self._lines.close()
        self.socket.close()

    def _reply(self) -> list[str]:
        found = []
        for whole in self._lines:
            line = whole.rstrip("\n")
            if not line[:_CODE_LENGTH].isdigit():
                # A line that goes on under the last code begins with a space.
                found.append(line[1:])
                continue
            found.append(line[_CODE_LENGTH + 1 :])
            if line[_CODE_LENGTH : _CODE_LENGTH + 1] != "-":
                if line.startswith(_ERRORS):
                    raise protocols.Failure(f"BIRD said: {found[-1]}")
                return found
        raise ConnectionResetError("BIRD went away")


class Watcher:
    """One thread that wakes a router when its BIRD has news, or dies."""

    def __init__(self) -> None:
        self.wake: protocols.Wake = lambda router_id: None
        self._lock = threading.Lock()
        self._feeds: dict[str, Control] = {}
        # It is made with the thread, when the first router needs BGP.
        self._selector: selectors.EpollSelector | None = None

    def watch(self, router_id: str, path: pathlib.Path) -> None:
        if router_id in self._feeds:
            return
        feed = Control(path)
        with contextlib.ExitStack() as on_error:
            on_error.callback(feed.close)
            feed.ask("echo all")
            on_error.pop_all()
        feed.socket.setblocking(False)
        with self._lock:
            if self._selector is None:
                self._selector = selectors.EpollSelector()
                threading.Thread(
                    name="vpn-bird-events", target=self._run, daemon=True
                ).start()
            self._feeds[router_id] = feed
            self._selector.register(
                feed.socket, selectors.EVENT_READ, router_id
            )

    def forget(self, router_id: str) -> None:
        with self._lock:
            self._close(router_id)

    def _run(self) -> None:
        assert self._selector
        while True:
            for key, _ in self._selector.select():
                self._discard_messages(key.data)
                self.wake(key.data)
            time.sleep(_PAUSE)

    def _discard_messages(self, router_id: str) -> None:
        """They are not read, since the next pass lists the sessions."""
        with self._lock:
            if feed := self._feeds.get(router_id):
                try:
                    is_open = bool(feed.socket.recv(1 << 20))
                except OSError as error:
                    is_open = isinstance(error, BlockingIOError)
                if not is_open:
                    self._close(router_id)

    def _close(self, router_id: str) -> None:
        if self._selector and (feed := self._feeds.pop(router_id, None)):
            self._selector.unregister(feed.socket)
            feed.close()
