"""Recording packets."""

import itertools
from typing import Self

from tools.lab import nodes
from tools.lab import services

_serials = itertools.count(1)


class Capture:
    """Records for the length of a `with` block; read it then or later.

    Filters are in tcpdump's language.
    """

    def __init__(self, node: nodes.Node, device: str, only: str = "") -> None:
        name = f"capture{next(_serials)}"
        self._node = node
        self._file = f"/tmp/{name}.pcap"
        argv = ["tcpdump", "-Zroot", "--immediate-mode", "--packet-buffered"]
        argv += ["-s2000", "-i", device, "-w", self._file, only]
        self._tcpdump: services.Service = services.Service(
            node,
            name,
            argv,
            ready=lambda: "listening on" in self._tcpdump.log(),
        )

    def start(self) -> Self:
        self._tcpdump.start()
        return self

    def stop(self) -> None:
        self._tcpdump.stop()
        self._tcpdump.delete_log()

    def packets(self, only: str = "") -> list[str]:
        """One line for each packet."""
        argv = ("tcpdump", "-Zroot", "-n", "-r", self._file, only)
        return self._node.run(*argv).stdout.splitlines()

    def times(self) -> list[float]:
        """Give each packet's time, in seconds since the epoch."""
        argv = ("tcpdump", "-Zroot", "-ntt", "-r", self._file)
        lines = self._node.run(*argv).stdout.splitlines()
        return [float(line.partition(" ")[0]) for line in lines]

    def contents(self) -> str:
        """All the packets' bytes, as far as they are printable."""
        argv = ("tcpdump", "-Zroot", "-nA", "-r", self._file)
        return self._node.run(*argv).stdout

    def count(self, only: str = "") -> int:
        return len(self.packets(only))

    def __enter__(self) -> Self:
        return self.start()

    def __exit__(self, *error: object) -> None:
        self.stop()
