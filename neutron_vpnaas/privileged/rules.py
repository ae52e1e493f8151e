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
AT_GATEWAY = 205
BEFORE_TUNNEL = 210
AFTER_TUNNEL = 230
LAST_RESORT = 32800
_OURS = (AT_GATEWAY, BEFORE_TUNNEL, AFTER_TUNNEL, LAST_RESORT)

FAMILIES = {4: socket.AF_INET, 6: socket.AF_INET6}


@dataclasses.dataclass(frozen=True)
class Rule:
    priority: int
    ip_version: int
    # None drops the packet.
    table: int | None
    arriving_on: str | None = None
    source: str | None = None
    destination: str | None = None


def ip_versions() -> tuple[int, ...]:
    """Name those that this kernel has."""
    return (4, 6) if pathlib.Path("/proc/sys/net/ipv6").exists() else (4,)


def set_own(wanted: Collection[Rule]) -> set[Rule]:
    """Make these our only rules, adding first. Return the new ones."""
    with pyroute2.IPRoute() as route:
        present = {
            _read(version, found)
            for version in ip_versions()
            for found in route.get_rules(family=FAMILIES[version])
            if found.get("priority") in _OURS
        }
        new = set(wanted) - present
        for rule in new:
            route.rule("add", **_fields(rule))
        for rule in present - set(wanted):
            route.rule("del", **_fields(rule))
    return new


def _read(ip_version: int, found: Any) -> Rule:
    def cidr(end: str) -> str | None:
        length = found[f"{end}_len"]
        return f"{found.get(end)}/{length}" if length else None

    return Rule(
        priority=found.get("priority"),
        ip_version=ip_version,
        table=found.get("table") or None,
        arriving_on=found.get("iifname"),
        source=cidr("src"),
        destination=cidr("dst"),
    )


def _fields(rule: Rule) -> dict[str, Any]:
    fields: dict[str, Any] = {
        "priority": rule.priority,
        "family": FAMILIES[rule.ip_version],
    }
    fields |= {"table": rule.table} if rule.table else {"action": "blackhole"}
    if rule.arriving_on:
        fields["iifname"] = rule.arriving_on
    for end, cidr in (("src", rule.source), ("dst", rule.destination)):
        if cidr:
            address, _, length = cidr.partition("/")
            fields |= {end: address, f"{end}_len": int(length)}
    return fields
