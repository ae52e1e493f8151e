"""Namespaces, sockets and SAs of the kernel that the bed runs in."""

import contextlib
import dataclasses
import os
import re
import socket
import subprocess
import threading

from neutron_vpnaas.privileged import namespaces

_ECHO_PORT = 7


def ip(commands, namespace=None):
    where = ["-netns", namespace] if namespace else []
    return subprocess.run(
        ["ip", *where, "-statistics", "-batch", "-"],
        input=commands,
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    ).stdout


def shell(script, namespace):
    command = ["ip", "netns", "exec", namespace, "sh", "-ec", script]
    return subprocess.check_output(command, text=True)


def socket_at(namespace, address, kind=socket.SOCK_DGRAM, port=0):
    def make():
        with open(f"/run/netns/{namespace}") as handle:
            namespaces.netns.setns(handle.fileno(), flags=0)
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        made.append(socket.socket(family, kind))

    made = []
    thread = threading.Thread(target=make)
    thread.start()
    thread.join()
    made[0].bind((address, port))
    return made[0]


def echo(namespace, address):
    """Answer each datagram with its source; return all the sources."""
    server = socket_at(namespace, address, port=_ECHO_PORT)
    heard = []

    def serve():
        while True:
            data, sender = server.recvfrom(99)
            heard.append(sender[0])
            with contextlib.suppress(OSError):
                server.sendto(data + sender[0].encode(), sender)

    threading.Thread(target=serve, daemon=True).start()
    return heard


class Flow:
    """UDP to an echo, always from the same port: one conntrack entry."""

    def __init__(self, namespace, source, target):
        self.source = source
        self._socket = socket_at(namespace, source)
        self._target = (target, _ECHO_PORT)

    def answered(self, timeout=0.5):
        """Return the source address that the echo saw, if it answers."""
        token = os.urandom(8)
        self._socket.settimeout(timeout)
        with contextlib.suppress(OSError):
            self._socket.sendto(token, self._target)
            while not (reply := self._socket.recv(99)).startswith(token):
                pass
            return reply[len(token) :].decode()
        return None

    def close(self):
        self._socket.close()


@dataclasses.dataclass(frozen=True)
class State:
    """One direction of an SA."""

    source: str
    target: str
    spi: str
    packets: int
    # As `ip` shows it.
    text: str


def states(namespace):
    listing = ip("xfrm state", namespace)
    return [
        State(*found.groups()[:3], int(found[4]), found[0])
        for found in re.finditer(
            r"^src (\S+) dst (\S+)\n\s+proto \w+ spi (\w+).*?"
            r"lifetime current:\s+\d+\(bytes\), (\d+)",
            listing,
            re.MULTILINE | re.DOTALL,
        )
    ]
