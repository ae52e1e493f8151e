"""Hosts that send test traffic: "VMs", and machines behind a far end."""

import contextlib
import dataclasses
import itertools
import re
import signal
import time
from typing import Self

from tools.lab import errors
from tools.lab import nodes
from tools.lab import services
from tools.lab import waiting

_serials = itertools.count(1)
# The fewest requests of a stream.
_FEWEST = 10

_CREATE = """
netns=$1 port=$2 mtu=$3
ip netns add "$netns"
ip link add name "$port" mtu "$mtu" type veth \
    peer name eth0 mtu "$mtu" netns "$netns"
ip -netns "$netns" link set lo up
[ -z "$4" ] || ip -netns "$netns" link set eth0 address "$4"
"""


@dataclasses.dataclass(frozen=True)
class Host:
    """A network namespace on a node, with one interface."""

    node: nodes.Node
    netns: str
    # The node's end of the host's cable.
    port: str
    address: str

    @classmethod
    def create(
        cls,
        node: nodes.Node,
        interface: str,
        gateway: str,
        mtu: int = 1500,
        mac: str = "",
    ) -> Self:
        """`interface` is an address with its prefix length."""
        serial = next(_serials)
        netns, port = f"host{serial}", f"tap{serial}"
        node.shell(_CREATE, netns, port, str(mtu), mac)
        node.bring_up("eth0", interface, netns=netns)
        node.run("ip", "route", "add", "default", "via", gateway, netns=netns)
        return cls(node, netns, port, interface.partition("/")[0])

    def delete(self) -> None:
        self.node.run("ip", "link", "delete", self.port)
        self.node.run("ip", "netns", "delete", self.netns)

    def ping(self, address: str, timeout: float = 1) -> bool:
        """Whether one echo request is answered."""
        result = self.node.run(
            *("ping", "-nq", "-c1", f"-W{timeout}", address),
            netns=self.netns,
            check=False,
        )
        if result.returncode > 1:
            raise errors.CommandFailed(result.stderr)
        return result.returncode == 0

    def wait_for_reply(self, address: str) -> None:
        waiting.wait_until(
            lambda: self.ping(address, timeout=0.3),
            f"a reply from {address} to {self.address}",
            timeout=30,
            interval=0,
        )

    def pinging(self, address: str, interval: float = 0.05) -> "PingStream":
        """Ping in the background, for the length of a `with` block."""
        return PingStream(self, address, interval)


class PingStream:
    """Once stopped, `sent` and `lost` count its echo requests.

    `longest_gap` is then the most seconds between two replies.
    """

    def __init__(self, source: Host, address: str, interval: float) -> None:
        self.sent = self.lost = 0
        # Roughly, in seconds from the start.
        self.lost_at: list[float] = []
        self.longest_gap = 0.0
        self._interval = interval
        argv = ["ip", "netns", "exec", source.netns]
        argv += ["stdbuf", "-oL", "ping", "-nD", f"-i{interval}", address]
        self._ping: services.Service = services.Service(
            source.node,
            f"ping{next(_serials)}",
            argv,
            ready=lambda: "PING" in self._ping.log(),
        )

    def start(self) -> Self:
        self._ping.start()
        self._earliest_stop = time.monotonic() + _FEWEST * self._interval
        return self

    def stop(self) -> None:
        time.sleep(max(self._earliest_stop - time.monotonic(), 0))
        # SIGQUIT prints the count so far and carries on, so that a request
        # in flight at this moment is not taken for lost.
        self._ping.signal(signal.SIGQUIT)
        count = waiting.wait_until(
            lambda: re.search(r"\d+/(\d+) packets", self._ping.log()),
            "ping's statistics",
            interval=0.01,
        )
        self.sent = int(count[1])
        with contextlib.suppress(errors.TimedOut):
            waiting.wait_until(
                lambda: self.sent in answered(self._ping.log()),
                "the last reply",
                timeout=1,
                interval=0.01,
            )
        self._ping.kill()
        requests = set(range(1, self.sent + 1))
        missed = sorted(requests - answered(self._ping.log()))
        self.lost = len(missed)
        self.lost_at = [round(n * self._interval, 2) for n in missed]
        stamps = re.findall(r"\[([\d.]+)\] \d+ bytes from", self._ping.log())
        times = itertools.pairwise(map(float, stamps))
        self.longest_gap = max((b - a for a, b in times), default=0.0)
        self._ping.delete_log()

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()


def answered(output: str) -> set[int]:
    """The sequence numbers of the echo replies in ping's output."""
    replies = re.findall(r"bytes from \S+ icmp_seq=(\d+)", output)
    return {int(number) for number in replies}
