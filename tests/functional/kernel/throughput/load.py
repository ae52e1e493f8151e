"""Traffic that keeps the kernel busy with few system calls.

A system call is slow in user-mode Linux, and would hide what a packet costs.
So each call sends many packets. The sender's device must have its segmentation
offloads off, or the gateway would see them as one.
"""

import contextlib
import os
import socket
import struct
import subprocess
import time

from tests.functional.kernel import network

_PORT = 5001
_SO_SNDBUFFORCE, _SO_RCVBUFFORCE, _SO_MEMINFO, _UDP_SEGMENT = 32, 33, 55, 103
# This is below the size to which the agent clamps segments.
_SEGMENT = 1300
_STREAM = bytearray(2 << 20)
# A larger window could overflow the kernel's queue of received packets.
_WINDOW = 256 << 10
_TIMEOUT = struct.pack("2l", 10, 0)
_DATAGRAM, _DATAGRAMS_PER_CALL, _CALLS = 64, 64, 64


def prefer_the_kernel():
    """Keep a sender from outrunning the thread that forwards its packets."""
    pid = int(subprocess.check_output(["pgrep", "ksoftirqd"]))
    os.sched_setscheduler(pid, os.SCHED_FIFO, os.sched_param(1))


@contextlib.contextmanager
def tcp(source, target):
    """Yield a function that sends a burst, and gives the packets that arrived.

    Each end is a namespace and an address.
    """
    with (
        network.socket_at(*source, socket.SOCK_STREAM) as sender,
        network.socket_at(*target, socket.SOCK_STREAM) as listener,
    ):
        sender.setsockopt(socket.SOL_TCP, socket.TCP_MAXSEG, _SEGMENT)
        sender.setsockopt(socket.SOL_SOCKET, _SO_SNDBUFFORCE, 2 * len(_STREAM))
        listener.setsockopt(socket.SOL_SOCKET, _SO_RCVBUFFORCE, _WINDOW)
        # With Python's own timeouts, each segment would cost a system call.
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDTIMEO, _TIMEOUT)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_RCVTIMEO, _TIMEOUT)
        listener.listen()
        sender.connect(listener.getsockname())
        with listener.accept()[0] as receiver:

            def burst():
                sender.sendall(_STREAM)
                discard_all = socket.MSG_TRUNC | socket.MSG_WAITALL
                return receiver.recv_into(_STREAM, 0, discard_all) / _SEGMENT

            yield burst


@contextlib.contextmanager
def udp(source, target):
    """Do the same with small datagrams."""
    with (
        network.socket_at(*source) as sender,
        network.socket_at(*target, port=_PORT) as receiver,
    ):
        sender.setsockopt(socket.SOL_UDP, _UDP_SEGMENT, _DATAGRAM)
        sender.connect(receiver.getsockname())
        # Nobody reads the socket, so it drops what arrives, and counts that.
        receiver.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 0)
        data = bytes(_DATAGRAM * _DATAGRAMS_PER_CALL)

        def arrived():
            numbers = receiver.getsockopt(socket.SOL_SOCKET, _SO_MEMINFO, 36)
            return struct.unpack("9I", numbers)[-1]

        def burst():
            before = arrived()
            for _ in range(_CALLS):
                sender.send(data)
            return arrived() - before

        yield burst


def in_turns(bursts, rounds):
    """Give the packets and seconds of each round, by the name of the burst."""
    found, names = {name: [] for name in bursts}, list(bursts)
    for burst in bursts.values():
        burst()
    for _ in range(rounds):
        for name in names:
            started = time.monotonic()
            packets = bursts[name]()
            found[name].append((packets, time.monotonic() - started))
        names.reverse()
    return found
