"""A digest of the network state of the calling thread's namespace.

It takes a hundredth of the time that reading the state back takes, since it
starts no process and decodes no netlink message.
"""

from collections.abc import Iterator
import fcntl
import hashlib
import pathlib
import socket
import struct

from pyroute2 import netlink
from pyroute2.netlink import rtnl

_HEADER = struct.Struct("IHHII")
# RTM_GETNETCONF gives each device's forwarding and reverse-path filter.
_DUMPS = (rtnl.RTM_GETADDR, rtnl.RTM_GETROUTE, rtnl.RTM_GETRULE, 82)
# These are SIOCGIFFLAGS, SIOCGIFMTU and SIOCGIFHWADDR. A dump of the links
# would include their counters.
_LINK_QUERIES = (0x8913, 0x8921, 0x8927)
# NFT_MSG_GETGEN gives a number that grows at each change of nftables.
_GET_GENERATION = 10 << 8 | 16
# The number ends here. The rest of the reply names the process that has asked.
_GENERATION_END = 12


def take() -> bytes | None:
    """Give None under legacy iptables, which does not count its changes."""
    for name in ("ip_tables_names", "ip6_tables_names"):
        tables = pathlib.Path("/proc/thread-self/net", name)
        if tables.exists() and b"mangle" in tables.read_bytes():
            return None
    found = hashlib.sha256()
    with _open(netlink.NETLINK_NETFILTER) as nftables:
        generation = next(_ask(nftables, _GET_GENERATION, 0))
        found.update(generation[:_GENERATION_END])
    with _open(netlink.NETLINK_ROUTE) as route:
        for kind in _DUMPS:
            found.update(b"".join(_ask(route, kind, netlink.NLM_F_DUMP)))
        for _, name in socket.if_nameindex():
            request = struct.pack("16s24x", name.encode())
            for query in _LINK_QUERIES:
                found.update(fcntl.ioctl(route, query, request))
    return found.digest()


def _open(protocol: int) -> socket.socket:
    return socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, protocol)


def _ask(kernel: socket.socket, kind: int, flags: int) -> Iterator[bytes]:
    """Yield the body of each reply, for all address families."""
    flags |= netlink.NLM_F_REQUEST
    kernel.send(_HEADER.pack(_HEADER.size + 4, kind, flags, 0, 0) + bytes(4))
    while data := memoryview(kernel.recv(1 << 16)):
        while data:
            length, answer, *_ = _HEADER.unpack_from(data)
            body, data = data[_HEADER.size : length], data[length + 3 & ~3 :]
            if answer not in (netlink.NLMSG_DONE, netlink.NLMSG_ERROR):
                yield bytes(body)
            elif error := struct.unpack_from("i", body)[0]:
                raise OSError(-error, "the kernel has refused a listing")
            else:
                return
