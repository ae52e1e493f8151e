"""Talking to running charons over VICI."""

from collections.abc import Iterator
import contextlib
import dataclasses
import logging
import os
import pathlib
import selectors
import socket
import threading
from typing import Any

import vici
import vici.exception
import vici.protocol

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import charon_log
from neutron_vpnaas.agent.daemons import journal
from neutron_vpnaas.agent.daemons import strongswan_config
from neutron_vpnaas.agent.daemons import strongswan_sas

LOG = logging.getLogger(__name__)

TIMEOUT = 5.0
_HEADER = vici.protocol.Transport.HEADER_LENGTH
_EVENTS = ("log", "ike-updown", "child-updown", "ike-rekey", "child-rekey")
_LOG_GROUPS = (b"IKE", b"CFG")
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
        return [strongswan_sas.read(*each) for each in self.listing()]

    def listing(self) -> list[tuple[str, dict[str, Any]]]:
        """Give each IKE SA's name, and all that charon says of it."""
        # Any value of "noblock", even "no", would hide SAs that are busy.
        return [
            each
            for listed in list(self._session.list_sas())
            for each in listed.items()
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


@dataclasses.dataclass
class _Feed:
    socket: socket.socket
    journal: journal.Journal
    unread: bytes = b""

    def has_news(self, data: bytes) -> bool:
        self.unread += data
        has_news, start = False, 0
        while len(self.unread) >= start + _HEADER:
            body = start + _HEADER
            end = body + int.from_bytes(self.unread[start:body])
            if len(self.unread) < end:
                break
            has_news |= self._is_news(self.unread[body:end])
            start = end
        self.unread = self.unread[start:]
        return has_news

    def _is_news(self, frame: bytes) -> bool:
        packet = vici.protocol.Packet.parse(frame)
        # Of any other event, only a fresh listing tells the truth.
        if getattr(packet, "event_type", None) != b"log":
            return True
        event = vici.protocol.Message.deserialize(packet.payload)
        return event["group"] in _LOG_GROUPS and self.journal.read(
            charon_log.from_event(event)
        )


class Watcher:
    """One thread that wakes a router when its charon has news, or dies."""

    def __init__(self, wake: protocols.Wake) -> None:
        self._wake = wake
        # With epoll, a socket registered during a wait is seen at once.
        self._selector = selectors.EpollSelector()
        self._lock = threading.Lock()
        self._feeds: dict[str, _Feed] = {}

    def start(self) -> None:
        threading.Thread(
            name="vpn-charon-events", target=self._run, daemon=True
        ).start()

    def watch(
        self, router_id: str, path: pathlib.Path, log: journal.Journal
    ) -> None:
        if router_id in self._feeds:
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
            self._feeds[router_id] = _Feed(events, log)
            self._selector.register(events, selectors.EVENT_READ, router_id)

    def forget(self, router_id: str) -> None:
        with self._lock:
            self._close(router_id)

    def _run(self) -> None:
        while True:
            for key, _ in self._selector.select():
                if self._has_news(key.data):
                    self._wake(key.data)

    def _has_news(self, router_id: str) -> bool:
        with self._lock:
            if not (feed := self._feeds.get(router_id)):
                return False
            try:
                if data := feed.socket.recv(1 << 16):
                    return feed.has_news(data)
            except BlockingIOError:
                return False
            except OSError:
                pass
            except Exception:
                LOG.exception("Router %s: unreadable event", router_id)
            self._close(router_id)
            return True

    def _close(self, router_id: str) -> None:
        if feed := self._feeds.pop(router_id, None):
            self._selector.unregister(feed.socket)
            feed.socket.close()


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
