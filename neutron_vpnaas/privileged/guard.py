"""Keeping tunnel traffic from being forwarded in clear, or in too large parts.

A guard needs no daemon, so it also holds while one restarts. It is made of
netfilter rules, because Libreswan flushes the kernel's IPsec policies when it
starts and stops. All of this runs inside the namespace.
"""

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Sequence
from collections.abc import Set
import ipaddress
from typing import Any
from typing import NamedTuple

from neutron_vpnaas import constants
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import netfilter
from neutron_vpnaas.privileged import rules
from neutron_vpnaas.privileged import xfrm

Network = ipaddress.IPv4Network | ipaddress.IPv6Network

# Holds routes for peer CIDRs that the router has no other route to.
FALLBACK_TABLE = 221

_SYN = "-p tcp -m tcp --tcp-flags SYN,RST SYN"


class Flow(NamedTuple):
    local: Network
    peer: Network
    tcp_segment: int


def read_flows(rows: Iterable[Sequence[Any]]) -> list[Flow]:
    return [
        Flow(
            ipaddress.ip_network(local), ipaddress.ip_network(peer), int(size)
        )
        for local, peer, size in rows
    ]


def raise_on_transit(
    flows: Sequence[Flow], outer: str, userspace_esp: bool
) -> None:
    """Deny by default, which covers routes that we have not heard of yet."""
    versions = rules.ip_versions()
    for version in versions:
        netfilter.set_own(
            version,
            [
                _drop("out", outer, userspace_esp),
                _drop("in", outer, userspace_esp),
                *_clamps(flows, version),
            ],
        )
    rules.set_own([_decrypted_rule(v) for v in versions if userspace_esp])
    # Decrypted packets come from subnets that have no route of their own.
    namespaces.set_sysctl(f"ipv4/conf/{outer}/rp_filter", 0)


def raise_on_router(
    flows: Sequence[Flow],
    own_subnets: Set[Network],
    outer: str,
    userspace_esp: bool,
) -> list[Flow]:
    """Guard these flows alone. Return those that are new."""

    def drops(flow: Flow) -> list[str]:
        return [
            _ends(flow.local, flow.peer) + _drop("out", outer, userspace_esp),
            _ends(flow.peer, flow.local) + _drop("in", outer, userspace_esp),
        ]

    new = []
    for version in rules.ip_versions():
        these = [flow for flow in flows if flow.local.version == version]
        blocks = [rule for flow in these for rule in drops(flow)]
        added = netfilter.set_own(version, [*blocks, *_clamps(these, version)])
        new += [flow for flow in these if drops(flow)[0] in added]
    spared = _swallowed(flows, own_subnets)
    if userspace_esp:
        rules.set_own(list(_userspace_rules(flows, spared)))
        xfrm.set_bypasses(())
    else:
        rules.set_own(
            [
                rules.Rule(rules.LAST_RESORT, f.peer.version, FALLBACK_TABLE)
                for f in flows
            ]
        )
        xfrm.set_bypasses(
            [
                f"src {source} dst {target}"
                for one, other in spared
                for source, target in ((one, other), (other, one))
            ]
        )
    return new


def lower() -> None:
    for version in rules.ip_versions():
        netfilter.set_own(version, ())
    xfrm.set_bypasses(())
    rules.set_own(())


def _drop(direction: str, outer: str, userspace_esp: bool) -> str:
    device = f"-{direction[0]} {outer}"
    # In user space, tunnel traffic crosses a device of its own.
    if userspace_esp:
        return f"{device} -j DROP"
    return f"{device} -m policy --dir {direction} --pol none -j DROP"


def _clamps(flows: Iterable[Flow], ip_version: int) -> Iterator[str]:
    for local, peer, size in flows:
        if local.version == ip_version:
            for ends in (_ends(local, peer), _ends(peer, local)):
                yield f"{ends}{_SYN} -j TCPMSS --set-mss {size}"


def _ends(source: Network, target: Network) -> str:
    ends = (("-s", source), ("-d", target))
    return "".join(f"{flag} {cidr} " for flag, cidr in ends if cidr.prefixlen)


def _swallowed(
    flows: Iterable[Flow], own_subnets: Set[Network]
) -> set[tuple[Network, Network]]:
    """Pair local subnets with those of the router that a peer CIDR holds.

    Their traffic with each other, and with the router, stays at home.
    """
    return {
        (local, own)
        for local, peer, _ in flows
        for own in own_subnets | {local}
        if own.version == peer.version
        and peer.prefixlen < own.prefixlen
        and peer.overlaps(own)
    }


def _userspace_rules(
    flows: Iterable[Flow], spared: Iterable[tuple[Network, Network]]
) -> Iterator[rules.Rule]:
    for flow in flows:
        yield _decrypted_rule(flow.local.version)
    for _, own in spared:
        yield rules.Rule(
            rules.BEFORE_TUNNEL,
            own.version,
            rules.MAIN_TABLE,
            destination=str(own),
        )


def _decrypted_rule(ip_version: int) -> rules.Rule:
    # Else a peer CIDR that contains a local subnet would send decrypted
    # packets back into the tunnel.
    return rules.Rule(
        rules.BEFORE_TUNNEL,
        ip_version,
        rules.MAIN_TABLE,
        constants.USERSPACE_ESP_DEVICE,
    )
