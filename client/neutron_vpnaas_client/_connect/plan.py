"""What a user has asked for, and how that differs from what exists."""

from collections.abc import Iterator
import contextlib
import dataclasses
import ipaddress
from typing import Any

from neutron_vpnaas_client._rest import Resource

# The description of each resource that these commands make.
MARK = "Made by openstack vpn connect"
_SECRETS = ("psk", "ppk")


@dataclasses.dataclass(frozen=True)
class Plan:
    name: str
    router: Resource
    # None if the router has no service yet.
    service: Resource | None
    subnet_ids: list[str]
    peer_cidrs: list[str]
    # A policy with an id exists. Any other is to be made from its fields.
    ike: Resource
    ipsec: Resource
    connection: Resource = dataclasses.field(repr=False)
    security_group_ids: list[str]
    # The fields that the command has filled in, which a second run would
    # fill in differently.
    chosen: frozenset[str]

    @property
    def project_id(self) -> str:
        return str(self.router["project_id"])


@dataclasses.dataclass(frozen=True)
class Parts:
    """A stored connection, and all that it refers to."""

    connection: Resource = dataclasses.field(repr=False)
    service: Resource
    ike: Resource
    ipsec: Resource
    local: Resource
    peer: Resource


def differences(plan: Plan, parts: Parts) -> list[str]:
    """Describe each setting that is not as planned, but quote no key."""
    wanted = {
        "router": plan.router["id"],
        "subnets": sorted(plan.subnet_ids),
        "peer CIDRs": sorted(map(_meaning, plan.peer_cidrs)),
        "IKE policy": plan.ike,
        "IPsec policy": plan.ipsec,
        "route_mode": "static",
        "auth_mode": "psk",
        "ppk_id": None,
        **plan.connection,
    }
    stored = {
        "router": parts.service["router_id"],
        "subnets": sorted(parts.local["endpoints"]),
        "peer CIDRs": sorted(map(_meaning, parts.peer["endpoints"])),
        "IKE policy": parts.ike,
        "IPsec policy": parts.ipsec,
        **parts.connection,
    }
    return list(_compare((), wanted, stored, plan.chosen))


def _compare(
    path: tuple[str, ...], wanted: Any, stored: Any, ignored: frozenset[str]
) -> Iterator[str]:
    label = " ".join(path)
    if path[-1:] == ("tunnels",) and stored:
        if len(wanted) != len(stored):
            yield f"the number of tunnels is {len(stored)}"
            return
        for number, pair in enumerate(zip(wanted, stored, strict=True), 1):
            yield from _compare((f"tunnel {number}",), *pair, ignored)
    elif isinstance(wanted, dict) and isinstance(stored, dict):
        # The operator's policy can hide a key, which is then taken as equal.
        for name in wanted:
            if name in stored and name not in ignored:
                yield from _compare(
                    (*path, name), wanted[name], stored[name], ignored
                )
    elif path[-1] in _SECRETS:
        if wanted != stored:
            yield f"{label} is another"
    elif _meaning(wanted) != _meaning(stored):
        yield f"{label} is {stored or 'not set'}"


def _meaning(value: object) -> str:
    """Give the same text for all spellings of a value."""
    text = str(value).strip()
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_network(text, strict=False))
    return text.lower()
