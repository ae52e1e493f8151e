"""Checking a connection's status against packets to the ends of its subnets.

ACTIVE without a reason must mean that every address is carried.
"""

import contextlib
import dataclasses
import ipaddress
import itertools
import os
import select
import socket
import threading
import time

from tests.functional.kernel import farends
from tests.functional.kernel import network
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels

_PORT = 9
_IP_PKTINFO = 8
# The router has the first address of each local subnet.
_SOURCES = {
    cidr: [cidr.replace("0/24", last) for last in ("2", "254")]
    for cidr in tunnels.LOCAL_CIDRS[4]
}


def corners(row):
    """Give each source and target that stands at the end of a subnet."""
    peers = map(ipaddress.ip_network, row["peer_cidrs"])
    targets = [str(peer[index]) for peer in peers for index in (1, -2)]
    sources = [each for cidr in row["local_cidrs"] for each in _SOURCES[cidr]]
    return set(itertools.product(sources, targets))


@dataclasses.dataclass(frozen=True)
class Seen:
    status: str
    code: str
    detail: str
    # The corners that had no answer, or whose SAs did not count the packet.
    lost: set
    carried: set

    @property
    def is_whole(self):
        return self.status == "ACTIVE" and not (self.code or self.lost)


def whole(seen):
    return seen.is_whole


def not_active(seen):
    return bool(seen.code) and seen.status != "ACTIVE"


def down(*words):
    """Make a judge that wants no traffic, and these words in the reason."""
    return lambda seen: (
        seen.status != "ACTIVE" and not seen.carried and _says(seen, words)
    )


def partly(*words):
    return lambda seen: (
        (seen.status, seen.code) == ("ACTIVE", "PARTIALLY_UP")
        and bool(seen.carried and seen.lost)
        and _says(seen, words)
    )


def saying(*words):
    return lambda seen: _says(seen, words)


def _says(seen, words):
    text = f"{seen.code} {seen.detail}"
    return bool(seen.code) and all(word in text for word in words)


class PromiseTestCase(transit_bed.TransitTestCase):
    def setUp(self):
        super().setUp()
        sources = [each for both in _SOURCES.values() for each in both]
        lines = (f"address add {each}/24 dev eth0" for each in sources)
        network.ip("\n".join(lines), "vm")
        self._senders = {
            each: self.enterContext(network.socket_at("vm", each))
            for each in sources
        }
        network.ip("route add local 10.8.0.0/15 dev lo", farends.NAMESPACE)
        _echo_everywhere()
        self.enterContext(self.nothing_in_clear())
        self.start_far_end()
        self.start_agent()

    def assert_settles(self, *judged, timeout=60):
        """Each argument is one of our rows, and a judge of what is seen."""
        left, deadline = list(judged), time.monotonic() + timeout
        while True:
            found = self.look(*(row for row, _ in left))
            left = [
                (r, judge) for r, judge in left if not judge(found[r["id"]])
            ]
            if not left or time.monotonic() > deadline:
                break
        wrong = (
            f"{row['id']}: {seen.status}, {len(seen.carried)} carried, "
            f"{len(seen.lost)} lost, {seen.code}: {seen.detail}"
            for row, _ in left
            for seen in [found[row["id"]]]
        )
        if left:
            self.fail("\n".join(wrong))

    def look(self, *rows, size=8):
        before = {s.spi: s.packets for s in network.states(farends.NAMESPACE)}
        answered = self._answered(set().union(*map(corners, rows)), size)
        moved = {
            state.target
            for state in network.states(farends.NAMESPACE)
            if state.packets > before.get(state.spi, 0)
        }
        # A dynamic peer may have any address.
        moved |= {"0.0.0.0"} if moved else set()
        found = {}
        for row in rows:
            has_moved = farends.own_address(row) in moved
            carried = corners(row) & answered if has_moved else set()
            reason = self.server.reasons.get(row["id"])
            found[row["id"]] = Seen(
                self.server.statuses.get(row["id"]),
                reason.code if reason else "",
                reason.detail if reason else "",
                corners(row) - carried,
                carried,
            )
        return found

    @contextlib.contextmanager
    def streaming(self, *rows):
        """Send 20 packets a second for each, and count its losses by id."""
        sender = network.socket_at(
            "vm", _SOURCES[rows[0]["local_cidrs"][0]][0]
        )
        targets = {min(corners(row))[1]: row["id"] for row in rows}
        lost, stop = dict.fromkeys(targets.values(), 0), threading.Event()

        def collect(seconds):
            end = time.monotonic() + seconds
            while select.select(
                [sender], (), (), max(end - time.monotonic(), 0)
            )[0]:
                lost[targets[sender.recvfrom(64)[1][0]]] -= 1

        def send():
            while not stop.is_set():
                for target, id_ in targets.items():
                    lost[id_] += 1
                    sender.sendto(b"stream", (target, _PORT))
                collect(0.05)
            collect(1)

        thread = threading.Thread(target=send)
        thread.start()
        try:
            yield lost
        finally:
            stop.set()
            thread.join()
            sender.close()

    def _answered(self, wanted, size):
        token = os.urandom(size)
        answered, sources = set(), {v: k for k, v in self._senders.items()}

        def collect(patience):
            while ready := select.select(sources, (), (), patience)[0]:
                for each in ready:
                    with contextlib.suppress(OSError):
                        data, (target, _) = each.recvfrom(1 << 16)
                        if data == token:
                            answered.add((sources[each], target))

        for source, target in wanted:
            with contextlib.suppress(OSError):
                self._senders[source].sendto(token, (target, _PORT))
            collect(0)
        collect(0.7)
        return answered


def _echo_everywhere():
    """Answer from whichever address of the far end was asked."""
    server = network.socket_at(farends.NAMESPACE, "0.0.0.0", port=_PORT)
    server.setsockopt(socket.IPPROTO_IP, _IP_PKTINFO, 1)

    def serve():
        while True:
            data, [(level, kind, info)], _, sender = server.recvmsg(
                1 << 16, 64
            )
            # The last field is the target, and the one before it the source.
            reply_from = [(level, kind, bytes(4) + info[8:] + bytes(4))]
            with contextlib.suppress(OSError):
                server.sendmsg([data], reply_from, 0, sender)

    threading.Thread(target=serve, daemon=True).start()
