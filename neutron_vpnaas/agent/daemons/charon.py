"""Talking to running charons over VICI."""

from collections.abc import Iterator
import contextlib
import os
import pathlib
import selectors
import socket
import threading

import vici
import vici.exception
import vici.protocol

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import strongswan_config
from neutron_vpnaas.agent.daemons import strongswan_sas

TIMEOUT = 5.0
_EVENTS = ("ike-updown", "child-updown", "ike-rekey", "child-rekey")
# Makes charon answer at once, whatever the far end does.
_NO_WAIT = {"timeout": -1}


class Refused(Exception):
    """charon rejected a command; the text is its own."""


class Charon:
    """One conversation. Methods raise OSError if charon is gone or silent."""

    def __init__(self, path: pathlib.Path) -> None:
        self._socket = _connect(path)
        self._session = vici.Session(self._socket)

    def close(self) -> None:
        self._socket.close()

    def keys(self) -> set[str]:
        return {key.decode() for key in self._session.get_shared()["keys"]}

    def conns(self) -> dict[str, strongswan_config.Outline]:
        return {
            name: strongswan_config.Outline(
                frozenset(conn["children"]),
                conn["unique"].decode().removeprefix("UNIQUE_").lower(),
            )
            for listed in list(self._session.list_conns())
            for name, conn in listed.items()
        }

    def sas(self) -> list[strongswan_sas.IkeSa]:
        # Any value of "noblock", even "no", would hide SAs that are busy.
        return [
            strongswan_sas.read(name, sa)
            for listed in list(self._session.list_sas())
            for name, sa in listed.items()
        ]

    def load_key(self, name: str, key: strongswan_config.Section) -> None:
        with _refusals():
            self._session.load_shared({"id": name, **key})

    def unload_key(self, name: str) -> None:
        self._session.unload_shared({"id": name})

    def load_conn(self, name: str, conn: strongswan_config.Section) -> None:
        with _refusals():
            self._session.load_conn({name: conn})

    def unload_conn(self, name: str) -> None:
        self._session.unload_conn({"name": name})

    def initiate(self, ike_name: str, child_name: str) -> None:
        request = {"ike": ike_name, "child": child_name, **_NO_WAIT}
        with _refusals():
            self._session.request("initiate", request)

    def terminate_ike(self, unique_id: str, force: bool = True) -> None:
        """Without force, the SA lives on until the peer has answered."""
        self._terminate(
            {"ike-id": unique_id, "force": "yes" if force else "no"}
        )

    def terminate_child(self, unique_id: str) -> None:
        self._terminate({"child-id": unique_id})

    def _terminate(self, request: dict[str, str]) -> None:
        # It fails only if the SA has gone by itself since it was listed.
        with contextlib.suppress(vici.exception.CommandException):
            self._session.request("terminate", {**request, **_NO_WAIT})


class Watcher:
    """One thread that wakes a router when its charon speaks, or dies."""

    def __init__(self, wake: protocols.Wake) -> None:
        self._wake = wake
        # With epoll, a socket registered during a wait is seen at once.
        self._selector = selectors.EpollSelector()
        self._lock = threading.Lock()
        self._sockets: dict[str, socket.socket] = {}

    def start(self) -> None:
        threading.Thread(
            name="vpn-charon-events", target=self._run, daemon=True
        ).start()

    def watch(self, router_id: str, path: pathlib.Path) -> None:
        if router_id in self._sockets:
            return
        with contextlib.ExitStack() as on_error:
            events = on_error.enter_context(_connect(path))
            # charon's confirmations wake the router like any event, which
            # covers whatever happened before they took effect.
            transport = vici.protocol.Transport(events)
            for event in _EVENTS:
                transport.send(vici.protocol.Packet.register_event(event))
            events.setblocking(False)
            on_error.pop_all()
        with self._lock:
            self._sockets[router_id] = events
            self._selector.register(events, selectors.EVENT_READ, router_id)

    def forget(self, router_id: str) -> None:
        with self._lock:
            self._close(router_id)

    def _run(self) -> None:
        while True:
            for key, _ in self._selector.select():
                self._drain(key.data)
                self._wake(key.data)

    def _drain(self, router_id: str) -> None:
        """Throw the events away: only a fresh listing tells the truth."""
        with self._lock:
            if router_id not in self._sockets:
                return
            try:
                alive = bool(self._sockets[router_id].recv(1 << 16))
            except BlockingIOError:
                alive = True
            except OSError:
                alive = False
            if not alive:
                self._close(router_id)

    def _close(self, router_id: str) -> None:
        if events := self._sockets.pop(router_id, None):
            self._selector.unregister(events)
            events.close()


def _connect(path: pathlib.Path) -> socket.socket:
    # Going through the open folder lifts the 107-byte limit on the path.
    folder = os.open(path.parent, os.O_PATH)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(TIMEOUT)
        connection.connect(f"/proc/self/fd/{folder}/{path.name}")
    except OSError:
        connection.close()
        raise
    finally:
        os.close(folder)
    return connection


@contextlib.contextmanager
def _refusals() -> Iterator[None]:
    try:
        yield
    except vici.exception.CommandException as error:
        raise Refused(str(error)) from None
