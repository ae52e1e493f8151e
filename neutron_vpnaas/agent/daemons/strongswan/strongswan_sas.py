"""The security associations that charon lists, as values."""

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import functools
import ipaddress
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend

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
    # The protocol _backend.Child describes these.
    has_ports: bool = False
    has_pfs: bool = False
    parent: str = ""
    is_ours: bool = False
    # These are the inbound SPI and the counters, once it has been installed.
    spi: str = dataclasses.field(default="", compare=False)
    traffic: model.Traffic | None = dataclasses.field(
        default=None, compare=False
    )

    def serves(self, local: model.Network, peer: model.Network) -> bool:
        pair = (local, peer)
        return self.carrying and model.covers(self.local, self.peer, pair)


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
    has_additional_key_exchange: bool = False

    @property
    def established(self) -> bool:
        return self.age is not None

    @property
    def initiating(self) -> bool:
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
        children=tuple(
            _child(each, listed) for each in listed["child-sas"].values()
        ),
        has_additional_key_exchange="ake1" in listed,
    )


def _child(listed: Mapping[str, Any], parent: Mapping[str, Any]) -> ChildSa:
    return ChildSa(
        name=listed["name"].decode(),
        unique_id=listed["uniqueid"].decode(),
        carrying=listed["state"] in _CARRYING,
        closing=listed["state"] in _CLOSING,
        local=networks(listed["local-ts"]),
        peer=networks(listed["remote-ts"]),
        has_ports=_has_ports(listed),
        has_pfs="dh-group" in listed,
        parent=parent["uniqueid"].decode(),
        is_ours="initiator" in parent,
        spi=listed.get("spi-in", b"").decode(),
        traffic=_traffic(listed) if "bytes-in" in listed else None,
    )


def _traffic(listed: Mapping[str, Any]) -> model.Traffic:
    counters = ("bytes-in", "bytes-out", "packets-in", "packets-out")
    return model.Traffic(*(int(listed[name]) for name in counters))


def counts(
    children: Iterable[ChildSa], owner: Callable[[ChildSa], str]
) -> list[_backend.Count]:
    return [
        _backend.Count(f"{c.unique_id} {c.spi}", owner(c), c.traffic)
        for c in children
        if c.traffic
    ]


def last_counts(event: Mapping[str, Any]) -> list[_backend.Count]:
    """Read VICI's event child-updown or child-rekey."""
    if "up" in event:
        return []
    children = (
        _child(child.get("old", child), sa)
        for sa in event.values()
        for child in sa["child-sas"].values()
    )
    return counts(children, lambda child: "")


def _has_ports(listed: Mapping[str, Any]) -> bool:
    return any(b"[" in ts for ts in listed["local-ts"] + listed["remote-ts"])


def inspect(
    listed: Sequence[Mapping[str, Any]], child_prefix: str
) -> model.Inspection:
    """Describe the newest of these IKE SAs, and some of their children."""
    ike_sas = [_ike_facts(sa) for sa in listed if "established" in sa]
    return model.Inspection(
        min(ike_sas, key=lambda sa: sa.age, default=None),
        tuple(
            _child_facts(child)
            for sa in listed
            for child in sa["child-sas"].values()
            if child["name"].decode().startswith(child_prefix)
            and child["state"] in _CARRYING
        ),
    )


def _ike_facts(listed: Mapping[str, Any]) -> model.IkeFacts:
    return model.IkeFacts(
        _algorithms(listed),
        nat_traversal="nat-any" in listed,
        age=int(listed["established"]),
        next_rekey=_next_rekey(listed),
        peer_address=listed["remote-host"].decode(),
        peer_port=int(listed["remote-port"]),
        has_ppk="ppk" in listed,
        additional_key_exchange=(
            listed.get("ake1", b"").decode().replace("_", "").lower() or None
        ),
    )


def _child_facts(listed: Mapping[str, Any]) -> model.ChildFacts:
    return model.ChildFacts(
        networks(listed["local-ts"]),
        networks(listed["remote-ts"]),
        _algorithms(listed),
        _next_rekey(listed),
        _traffic(listed),
        _has_ports(listed),
    )


def _algorithms(listed: Mapping[str, Any]) -> str:
    """Spell them as charon's log does."""
    parts = (
        ("encr-alg", "encr-keysize"),
        ("integ-alg", "integ-keysize"),
        ("prf-alg",),
        ("dh-group",),
        ("ake1",),
    )
    return "/".join(
        "_".join(listed[key].decode() for key in keys if key in listed)
        for keys in parts
        if keys[0] in listed
    )


def _next_rekey(listed: Mapping[str, Any]) -> int | None:
    seconds = listed.get("rekey-time") or listed.get("reauth-time")
    return max(int(seconds), 0) if seconds else None


def networks(selectors: list[bytes]) -> tuple[model.Network, ...]:
    """Read selectors such as 10.0.0.0/24[tcp/80] and 10.0.0.5..10.0.0.9."""
    return tuple(each for one in selectors for each in _networks(one))


# A listing repeats each subnet once for every pair that it is in.
@functools.lru_cache(maxsize=4096)
def _networks(selector: bytes) -> tuple[model.Network, ...]:
    addresses = selector.decode().partition("[")[0]
    first, is_range, last = addresses.partition("..")
    if is_range:
        return tuple(
            ipaddress.summarize_address_range(
                ipaddress.ip_address(first), ipaddress.ip_address(last)
            )
        )
    if addresses == "dynamic":
        return ()
    return (ipaddress.ip_network(addresses, strict=False),)
