"""The security associations that charon lists, as values."""

from collections.abc import Mapping
import dataclasses
import ipaddress
from typing import Any

from neutron_vpnaas import model

# A responder's SA is called this until charon has chosen a conn for it.
UNNAMED = "(unnamed)"

_CARRYING = {b"INSTALLED", b"UPDATING", b"REKEYING"}
_CLOSING = {b"DELETING", b"DELETED", b"DESTROYING"}
_CHILD_TASKS = {b"CHILD_CREATE", b"QUICK_MODE"}


@dataclasses.dataclass(frozen=True)
class ChildSa:
    name: str
    unique_id: str
    carrying: bool
    closing: bool
    local: tuple[model.Network, ...]
    peer: tuple[model.Network, ...]

    def serves(self, local: model.Network, peer: model.Network) -> bool:
        # Part of a subnet counts: a far end that narrowed it once would
        # only narrow it again.
        return (
            self.carrying
            and any(map(local.overlaps, self.local))
            and any(map(peer.overlaps, self.peer))
        )


@dataclasses.dataclass(frozen=True)
class IkeSa:
    name: str
    unique_id: str
    # Whether we are its initiator.
    ours: bool
    # Seconds since it was established; None unless it is.
    age: int | None
    connecting: bool
    # Whether any reply has come from the peer.
    answered: bool
    creating_child: bool
    # Whether it waits for the answer to a liveness check of IKEv2.
    probing: bool
    children: tuple[ChildSa, ...]

    @property
    def established(self) -> bool:
        return self.age is not None

    @property
    def dialling(self) -> bool:
        return self.ours and self.connecting


def read(name: str, listed: Mapping[str, Any]) -> IkeSa:
    """Read one entry of VICI's list-sas."""
    tasks = {*listed.get("tasks-active", ()), *listed.get("tasks-queued", ())}
    return IkeSa(
        name=name,
        unique_id=listed["uniqueid"].decode(),
        ours="initiator" in listed,
        age=int(listed["established"]) if "established" in listed else None,
        connecting=listed["state"] in (b"CREATED", b"CONNECTING"),
        answered=int(listed["responder-spi"], 16) != 0,
        creating_child=not tasks.isdisjoint(_CHILD_TASKS),
        probing=b"IKE_DPD" in listed.get("tasks-active", ()),
        children=tuple(map(_child, listed["child-sas"].values())),
    )


def _child(listed: Mapping[str, Any]) -> ChildSa:
    return ChildSa(
        name=listed["name"].decode(),
        unique_id=listed["uniqueid"].decode(),
        carrying=listed["state"] in _CARRYING,
        closing=listed["state"] in _CLOSING,
        local=networks(listed["local-ts"]),
        peer=networks(listed["remote-ts"]),
    )


def networks(selectors: list[bytes]) -> tuple[model.Network, ...]:
    """Read selectors such as 10.0.0.0/24[tcp/80] and 10.0.0.5..10.0.0.9."""
    found: list[model.Network] = []
    for selector in selectors:
        addresses = selector.decode().partition("[")[0]
        first, is_range, last = addresses.partition("..")
        if is_range:
            found += ipaddress.summarize_address_range(
                ipaddress.ip_address(first), ipaddress.ip_address(last)
            )
        elif addresses != "dynamic":
            found.append(ipaddress.ip_network(addresses, strict=False))
    return tuple(found)
