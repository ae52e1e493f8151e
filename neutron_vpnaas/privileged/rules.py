"""Routing rules, in the namespace of the calling thread."""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
import dataclasses
import pathlib
import socket
from typing import Any

import pyroute2

MAIN_TABLE = 254

# The priorities tell our rules from others. kernel-libipsec routes into its
# tunnel device at 220, and the main table is consulted at 32766.
BEFORE_TUNNEL = 210
LAST_RESORT = 32800
_OURS = (BEFORE_TUNNEL, LAST_RESORT)

FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}

_ACTIONS = {1: "to_tbl", 2: "goto", 3: "nop", 6: "blackhole", 7: "unreachable"}
# The kernel lists this for a rule that suppresses no route.
_NO_SUPPRESSION = 0xFFFFFFFF


@dataclasses.dataclass(frozen=True)
class Rule:
    priority: int
    ip_version: int
    # The table is 0 unless the action is a lookup.
    table: int
    arriving_on: str | None = None
    destination: str | None = None
    source: str | None = None
    action: str | int = "to_tbl"
    # The priority at which the action "goto" continues.
    goto: int | None = None
    # The lookup fails if its route has a shorter prefix than this.
    shortest_route: int = 0


def ip_versions() -> tuple[int, ...]:
    """Name the IP versions that this kernel has."""
    return (4, 6) if pathlib.Path("/proc/sys/net/ipv6").exists() else (4,)


def set_own(wanted: Collection[Rule]) -> None:
    """Make these the only rules at our two fixed priorities, adding first."""
    with pyroute2.IPRoute() as route:
        present = {
            rule
            for version in ip_versions()
            for rule in listed(route, version, _OURS.__contains__)
        }
        change(route, "add", set(wanted) - present)
        change(route, "del", present - set(wanted))


def listed(
    route: pyroute2.IPRoute, ip_version: int, is_ours: Callable[[int], bool]
) -> set[Rule]:
    """Give the rules whose priority passes the test."""
    return {
        _read(ip_version, found)
        for found in route.get_rules(family=FAMILIES[ip_version])
        if is_ours(found.get("priority") or 0)
    }


def change(
    route: pyroute2.IPRoute, command: str, changes: Iterable[Rule]
) -> None:
    for rule in changes:
        route.rule(command, **_fields(rule))


def _read(ip_version: int, found: Any) -> Rule:
    def prefix(side: str) -> str | None:
        length = found[f"{side}_len"]
        return f"{found.get(side)}/{length}" if length else None

    suppressed = found.get("suppress_prefixlen")
    is_all_kept = suppressed in (None, _NO_SUPPRESSION)
    return Rule(
        priority=found.get("priority"),
        ip_version=ip_version,
        table=found.get("table"),
        arriving_on=found.get("iifname"),
        destination=prefix("dst"),
        source=prefix("src"),
        action=_ACTIONS.get(found["action"], found["action"]),
        goto=found.get("goto"),
        shortest_route=0 if is_all_kept else suppressed + 1,
    )


def _fields(rule: Rule) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "priority": rule.priority,
        "family": FAMILIES[rule.ip_version],
        "action": rule.action,
    }
    for name, value in (
        ("table", rule.table),
        ("iifname", rule.arriving_on),
        ("goto", rule.goto),
        ("dst", rule.destination),
        ("src", rule.source),
    ):
        if value:
            fields[name] = value
    if rule.shortest_route:
        fields["suppress_prefixlen"] = rule.shortest_route - 1
    return fields
