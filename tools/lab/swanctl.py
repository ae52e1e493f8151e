"""Reading a strongSwan daemon's security associations."""

import dataclasses
import errno
from typing import Any

from tools.lab import errors
from tools.lab import nodes


@dataclasses.dataclass(frozen=True)
class ChildSA:
    name: str
    state: str
    local_ts: tuple[str, ...]
    remote_ts: tuple[str, ...]
    # Changes whenever the SA is negotiated anew.
    spi_in: str
    packets_in: int
    packets_out: int
    bytes_in: int
    bytes_out: int
    # All that the daemon reports on this SA, and on its IKE SA.
    fields: dict[str, Any] = dataclasses.field(repr=False)
    ike: dict[str, Any] = dataclasses.field(repr=False)


def ike_sas(node: nodes.Node, socket: str) -> list[dict[str, Any]]:
    """VICI's description of each IKE SA, with its "name" added.

    The list is empty if no daemon listens on the socket.
    """
    argv = ("swanctl", "--list-sas", "--pretty", "--uri", f"unix://{socket}")
    result = node.run(*argv, timeout=10, check=False)
    if result.returncode not in (0, errno.ENOENT, errno.ECONNREFUSED):
        raise errors.CommandFailed(f"swanctl on {node.name}: {result.stderr}")
    return parse_listing(result.stdout)


def child_sas(listing: list[dict[str, Any]]) -> list[ChildSA]:
    """The children that can carry traffic."""
    return [
        ChildSA(
            name=child["name"],
            state=child["state"],
            local_ts=tuple(child["local-ts"]),
            remote_ts=tuple(child["remote-ts"]),
            spi_in=child["spi-in"],
            packets_in=int(child["packets-in"]),
            packets_out=int(child["packets-out"]),
            bytes_in=int(child["bytes-in"]),
            bytes_out=int(child["bytes-out"]),
            fields=child,
            ike=ike,
        )
        for ike in listing
        for child in ike["child-sas"].values()
        if child["state"] in ("INSTALLED", "REKEYING")
    ]


def parse_listing(output: str) -> list[dict[str, Any]]:
    """Read the sections, lists and values that `--pretty` prints."""
    events: list[dict[str, Any]] = []
    nesting: list[Any] = []
    for line in map(str.strip, output.splitlines()):
        key, equals, value = line.partition(" =")
        if line in ("}", "]"):
            nesting.pop()
        elif not nesting:
            if line.endswith("{"):
                events.append({})
                nesting.append(events[-1])
        elif isinstance(nesting[-1], list):
            nesting[-1].append(line)
        elif not equals:
            nesting.append(nesting[-1].setdefault(line[:-2], {}))
        elif value == " [":
            nesting.append(nesting[-1].setdefault(key, []))
        else:
            nesting[-1][key] = value.strip()
    return [
        {"name": name, **sa} for event in events for name, sa in event.items()
    ]
