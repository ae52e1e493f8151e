"""Routing rules, in the namespace of the calling thread."""

from collections.abc import Collection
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


@dataclasses.dataclass(frozen=True)
class Rule:
    priority: int
    ip_version: int
    table: int
    arriving_on: str | None = None
    destination: str | None = None


def ip_versions() -> tuple[int, ...]:
    """Name those that this kernel has."""
    return (4, 6) if pathlib.Path("/proc/sys/net/ipv6").exists() else (4,)


def set_own(wanted: Collection[Rule]) -> None:
    """Make these our only rules, adding first."""
    with pyroute2.IPRoute() as route:
        present = {
            _read(version, found)
            for version in ip_versions()
            for found in route.get_rules(family=FAMILIES[version])
            if found.get("priority") in _OURS
        }
        for rule in set(wanted) - present:
            route.rule("add", **_fields(rule))
        for rule in present - set(wanted):
            route.rule("del", **_fields(rule))


def _read(ip_version: int, found: Any) -> Rule:
    length = found["dst_len"]
    return Rule(
        priority=found.get("priority"),
        ip_version=ip_version,
        table=found.get("table"),
        arriving_on=found.get("iifname"),
        destination=f"{found.get('dst')}/{length}" if length else None,
    )


def _fields(rule: Rule) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "priority": rule.priority,
        "family": FAMILIES[rule.ip_version],
        "table": rule.table,
    }
    if rule.arriving_on:
        fields["iifname"] = rule.arriving_on
    if rule.destination:
        address, _, length = rule.destination.partition("/")
        fields |= {"dst": address, "dst_len": int(length)}
    return fields
