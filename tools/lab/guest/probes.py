"""Send labelled UDP probes, or print those that reach a namespace.

probes.py send SOURCE TARGET...
probes.py listen DEVICE     for the frames that are sent to the device
probes.py overhear DEVICE   for those between other hosts too
"""

import contextlib
import socket
import sys
import time

_MARK = b"probe "
_DISCARD_PORT = 9
_INTERVAL = 0.3
_SO_RCVBUFFORCE = 33
_SOL_PACKET, _ADD_MEMBERSHIP, _PROMISCUOUS = 263, 1, 1
# Where the protocol and the UDP payload are, by EtherType.
_OFFSETS = {0x0800: (9, 28), 0x86DD: (6, 48)}


def send(source: str, *targets: str) -> None:
    """Each round has a new flow and a lasting one, since NAT tells them apart.

    A line of output gives the time of each round that has been sent.
    """
    family = socket.AF_INET6 if ":" in source else socket.AF_INET
    lasting = socket.socket(family, socket.SOCK_DGRAM)
    while True:
        now = time.monotonic()
        with socket.socket(family, socket.SOCK_DGRAM) as new:
            for kind, flow in (("new", new), ("lasting", lasting)):
                for target in targets:
                    label = f"{now} {source} {target} {kind}".encode()
                    with contextlib.suppress(OSError):
                        flow.sendto(_MARK + label, (target, _DISCARD_PORT))
        print(now, flush=True)
        time.sleep(_INTERVAL)


def listen(device: str, is_promiscuous: bool) -> None:
    tap = socket.socket(socket.AF_PACKET, socket.SOCK_DGRAM, socket.htons(3))
    tap.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, 1 << 24)
    tap.bind((device, 0))
    wanted = {socket.PACKET_HOST}
    if is_promiscuous:
        request = (socket.if_nametoindex(device), _PROMISCUOUS, 0, 0)
        membership = b"".join(n.to_bytes(4, sys.byteorder) for n in request)
        tap.setsockopt(_SOL_PACKET, _ADD_MEMBERSHIP, membership)
        wanted.add(socket.PACKET_OTHERHOST)
    print("listening", flush=True)
    while True:
        packet, (_, ethertype, direction, *_) = tap.recvfrom(256)
        if direction in wanted and ethertype in _OFFSETS:
            protocol, start = _OFFSETS[ethertype]
            if packet[protocol] == socket.IPPROTO_UDP and packet.startswith(
                _MARK, start
            ):
                print(packet[start + len(_MARK) :].decode(), flush=True)


if __name__ == "__main__":
    if sys.argv[1] == "send":
        send(*sys.argv[2:])
    else:
        listen(sys.argv[2], is_promiscuous=sys.argv[1] == "overhear")
