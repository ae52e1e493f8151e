"""Listens to the events of running charons."""

import collections
import contextlib
import dataclasses
import logging
import pathlib
import re
import selectors
import socket
import threading
import time

import vici.protocol

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons.strongswan import charon_log
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import charon

LOG = logging.getLogger(__name__)

_EVENTS = ("log", "ike-updown", "child-updown", "ike-rekey", "child-rekey")
# Most events are lines about packets and DPD, which are not even decoded.
_LOG = b"\x07\x03log"
_OF_INTEREST = re.compile(
    rb"\x05group\0\x03(?:IKE|CFG)(?!.*msg\0\x13sending DPD request)", re.S
)
# The thread rests for these seconds for each charon after it has read, so that
# a host with many reads their lines in batches.
_REST = 50e-6


@dataclasses.dataclass
class _Feed:
    socket: socket.socket
    events: ike_events.EventLog
    unread: bytes = b""
    # It is replaced at each event that concerns an SA.
    token: object = dataclasses.field(default_factory=object)
    # The number of log lines that have changed a connection's cause.
    causes: int = 0
    # Until then, events about child SAs wake nobody.
    muted_until: float = float("-inf")
    # The counters of the child SAs that have ended since the last pass.
    counts: collections.deque[_backend.Count] = dataclasses.field(
        default_factory=lambda: collections.deque(maxlen=_backend.MOST_COUNTS)
    )

    def has_news(self, data: bytes) -> bool:
        frames, self.unread = charon.split_packets(self.unread + data)
        has_news = False
        for frame in frames:
            if not frame.startswith(_LOG) or _OF_INTEREST.search(frame):
                has_news |= self._is_news(frame)
        return has_news

    def _is_news(self, frame: bytes) -> bool:
        packet = vici.protocol.Packet.parse(frame)
        kind = getattr(packet, "event_type", None)
        if kind in (b"child-updown", b"child-rekey"):
            event = vici.protocol.Message.deserialize(packet.payload)
            self.counts += strongswan_sas.last_counts(event)
        # The next pass lists the SAs, so the rest of the event is not needed.
        if kind != b"log":
            self.token = object()
            is_muted = time.monotonic() < self.muted_until
            return not (is_muted and kind == b"child-updown")
        event = vici.protocol.Message.deserialize(packet.payload)
        is_news = self.events.read(charon_log.from_event(event))
        self.causes += is_news
        return is_news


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
        self, router_id: str, path: pathlib.Path, log: ike_events.EventLog
    ) -> None:
        if router_id in self._feeds:
            return
        with contextlib.ExitStack() as on_error:
            events = on_error.enter_context(charon.connect(path))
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

    def token(self, router_id: str) -> object:
        """Give a value that stays equal until an SA has come or gone."""
        feed = self._feeds.get(router_id)
        return feed.token if feed else object()

    def news(self, router_id: str) -> object:
        """Give a value that stays equal until the router is woken."""
        feed = self._feeds.get(router_id)
        return (feed.token, feed.causes) if feed else object()

    def take_counts(self, router_id: str) -> list[_backend.Count]:
        feed = self._feeds.get(router_id)
        return _backend.drain(feed.counts) if feed else []

    def mute_children(self, router_id: str, seconds: float) -> None:
        """The caller must make a pass of its own after that time."""
        if feed := self._feeds.get(router_id):
            feed.muted_until = time.monotonic() + seconds

    def forget(self, router_id: str) -> None:
        with self._lock:
            self._close(router_id)

    def _run(self) -> None:
        while True:
            for key, _ in self._selector.select():
                if self._has_news(key.data):
                    self._wake(key.data)
            time.sleep(_REST * len(self._feeds))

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
