"""Reading what BIRD 2 says of sessions and routes. Nothing here has effects.

The lines come without their reply codes.
"""

from collections.abc import Iterable
import dataclasses
import re

_PROTOCOL = re.compile(r"^(?=\S)", re.MULTILINE)
_ROUTE = re.compile(r"(?P<cidr>\S+/\d+)?\s+\w+ \[(?P<protocol>\w+) ")
_NEXT_HOP = re.compile(r"\s+via (\S+) on (\S+)")


@dataclasses.dataclass(frozen=True)
class Session:
    # It is one of BGP's own states, such as Active or Established.
    state: str
    last_error: str | None
    # The number of its routes that were accepted.
    routes: int
    # Whether further routes are ignored.
    is_at_limit: bool

    @property
    def is_established(self) -> bool:
        return self.state == "Established"


@dataclasses.dataclass
class Route:
    cidr: str
    protocol: str
    # Each is an address and a device. A merged route has several.
    next_hops: list[tuple[str, str]] = dataclasses.field(default_factory=list)
    as_path: list[int] = dataclasses.field(default_factory=list)
    med: int | None = None


def sessions(lines: Iterable[str]) -> dict[str, Session]:
    """Read the reply to `show protocols all`, by the sessions' names."""
    found = {}
    for block in _PROTOCOL.split("\n".join(lines)):
        if state := _field(block, r"BGP state: +(\w+)"):
            found[block.split()[0]] = Session(
                state,
                _field(block, r"Last error: +(.*\S)"),
                int(_field(block, r"Routes: +(\d+) imported") or 0),
                bool(_field(block, r"Import limit: +\d+ \[(HIT)\]")),
            )
    return found


def routes(lines: Iterable[str]) -> list[Route]:
    """Read the reply to `show route`."""
    found: list[Route] = []
    for line in lines:
        name, _, value = line.strip().partition(":")
        if start := _ROUTE.match(line):
            # A further route to the same prefix does not repeat it.
            cidr = start["cidr"] or found[-1].cidr
            found.append(Route(cidr, start["protocol"]))
        elif hop := _NEXT_HOP.match(line):
            found[-1].next_hops.append((hop[1], hop[2]))
        elif name == "BGP.as_path":
            found[-1].as_path = list(map(int, re.findall(r"\d+", value)))
        elif name == "BGP.med":
            found[-1].med = int(value)
    return found


def _field(block: str, pattern: str) -> str | None:
    found = re.search(f"^ +{pattern}", block, re.MULTILINE)
    return found[1] if found else None
