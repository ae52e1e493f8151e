"""The kernel's IPsec tables, in the namespace of the calling thread."""

from collections.abc import Collection
import contextlib
import re

from neutron_vpnaas import constants
from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import namespaces

# This priority tells our policies from a daemon's. The lower number wins, and
# pluto uses 1 for neighbour discovery.
_OUR_PRIORITY = 7

_LISTED = re.compile(
    r"^(?P<selector>src .*?) *\\\s*dir (?P<direction>\w+) "
    r".*?priority (?P<priority>\d+)",
    re.MULTILINE,
)
_COUNTED = re.compile(
    r" spi 0x(\w+).*?lifetime current:\s+\d+\(bytes\), (\d+)\(packets\)",
    re.DOTALL,
)


def set_bypasses(selectors: Collection[str]) -> None:
    """Keep this traffic, and no other, out of all tunnels.

    A selector must be spelt as `ip` lists it.
    """
    _set_own(
        {
            f"{selector} dir {direction}"
            for selector in selectors
            for direction in ("in", "out", "fwd")
        }
    )


def spare_subnets(cidrs: Collection[str]) -> None:
    """Let packets to and from these subnets pass without IPsec."""
    wanted = set()
    for cidr in cidrs:
        anywhere = constants.ANYWHERE[6 if ":" in cidr else 4]
        wanted |= {
            f"src {anywhere} dst {cidr} dir out",
            f"src {cidr} dst {anywhere} dir in",
            f"src {cidr} dst {anywhere} dir fwd",
        }
    _set_own(wanted)


def _set_own(wanted: set[str]) -> None:
    present = {
        key for key, priority in _policies() if priority == _OUR_PRIORITY
    }
    _run(
        [
            f"policy update {key} priority {_OUR_PRIORITY} action allow"
            for key in wanted - present
        ]
        + [f"policy delete {key}" for key in present - wanted]
    )


def flush_daemon_state() -> None:
    """Delete all SAs, and all policies but ours."""
    priorities = {priority for _, priority in _policies()} - {_OUR_PRIORITY}
    _run([f"policy deleteall priority {each}" for each in priorities])
    # A kernel without XFRM has no SAs to flush.
    with contextlib.suppress(privileged.Error):
        _run(["state flush"])


def packet_counts() -> list[tuple[int, int]]:
    """Give the SPI of each SA, and the packets that it has carried."""
    listing = namespaces.run("ip", "-s", "xfrm", "state", "list", "nokeys")
    return [(int(spi, 16), int(n)) for spi, n in _COUNTED.findall(listing)]


def _policies() -> list[tuple[str, int]]:
    try:
        listing = namespaces.run("ip", "-oneline", "xfrm", "policy", "list")
    except privileged.Error:
        # A kernel without XFRM has no policies to list.
        return []
    return [
        (f"{each['selector']} dir {each['direction']}", int(each["priority"]))
        for each in _LISTED.finditer(listing)
    ]


def _run(commands: Collection[str]) -> None:
    if commands:
        lines = [f"xfrm {command}" for command in commands]
        namespaces.run("ip", "-batch", "-", lines=lines)
