"""Pings the addresses in turn, until it gets a line of input.

It then prints the number of requests that were sent, and of those lost.
"""

import os
import select
import socket
import struct
import sys
import time

_ECHO_REQUEST = 8
_LAST_REPLY = 5.0


def main(per_second: str, *addresses: str) -> None:
    # With this kind of socket, the kernel fills in the id and the checksum.
    icmp = socket.socket(type=socket.SOCK_DGRAM, proto=socket.IPPROTO_ICMP)
    icmp.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 20)
    unanswered: set[bytes] = set()

    def receive_until(deadline: float) -> None:
        while select.select([icmp], [], [], _left(deadline))[0]:
            unanswered.discard(icmp.recv(64)[8:])

    sent, due = 0, time.monotonic()
    while not select.select([sys.stdin], [], [], 0)[0]:
        unanswered.add(mark := os.urandom(8))
        request = struct.pack("B7x", _ECHO_REQUEST) + mark
        icmp.sendto(request, (addresses[sent % len(addresses)], 0))
        sent, due = sent + 1, due + 1 / float(per_second)
        receive_until(due)
    receive_until(time.monotonic() + _LAST_REPLY)
    print(sent, len(unanswered), flush=True)


def _left(deadline: float) -> float:
    return max(deadline - time.monotonic(), 0)


if __name__ == "__main__":
    main(*sys.argv[1:])
