"""Keeping tunnel traffic from being forwarded in clear.

A guard needs no daemon, so it also holds while one restarts. With ESP in
the kernel it is made of XFRM policies, which IKE sockets and ESP packets
bypass. With ESP in user space, tunnel traffic crosses a device of its own,
and routing rules suffice. All of this runs inside the namespace.
"""

from collections.abc import Iterable
from collections.abc import Sequence
from collections.abc import Set
import ipaddress

from neutron_vpnaas import constants
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import rules
from neutron_vpnaas.privileged import xfrm

Network = ipaddress.IPv4Network | ipaddress.IPv6Network
Pair = tuple[Network, Network]

# Holds routes for peer CIDRs that the router has no other route to.
FALLBACK_TABLE = 221

_ANYWHERE = {4: "0.0.0.0/0", 6: "::/0"}
# Echo replies, and neighbour discovery.
_OWN_ICMP = {
    4: ["icmp type 0"],
    6: [f"ipv6-icmp type {number}" for number in (129, 135, 136)],
}


def raise_on_transit(
    outer: str, inner: str, own_addresses: Sequence[str], userspace_esp: bool
) -> None:
    """Deny by default, which covers routes that we have not heard of yet."""
    if userspace_esp:
        rules.set_own(list(_transit_rules(outer, inner)))
        xfrm.set_own(())
    else:
        xfrm.set_own(list(_transit_policies(outer, inner, own_addresses)))
        rules.set_own(())
    # Keeps the outside from feeding the tunnel under a local address.
    namespaces.set_sysctl(
        f"ipv4/conf/{outer}/rp_filter", 0 if userspace_esp else 1
    )


def raise_on_router(
    pairs: Sequence[Pair],
    own_subnets: Set[Network],
    outer: str,
    userspace_esp: bool,
) -> list[Pair]:
    """Guard these pairs of subnets alone. Return those that are new."""
    spared = _swallowed(pairs, own_subnets)
    if userspace_esp:
        new_rules = rules.set_own(list(_router_rules(pairs, spared, outer)))
        xfrm.set_own(())
        return [pair for pair in pairs if _drop_rule(pair) in new_rules]
    new = xfrm.set_own(list(_router_policies(pairs, spared)))
    rules.set_own(
        [
            rules.Rule(rules.LAST_RESORT, peer.version, FALLBACK_TABLE)
            for _, peer in pairs
        ]
    )
    return [pair for pair in pairs if _block_policies(pair) <= new]


def lower() -> None:
    xfrm.set_own(())
    rules.set_own(())


def _transit_policies(
    outer: str, inner: str, own_addresses: Sequence[str]
) -> Iterable[xfrm.Policy]:
    for anywhere in _ANYWHERE.values():
        for device, direction in ((outer, "out"), (inner, "fwd")):
            selector = f"src {anywhere} dst {anywhere} dev {device}"
            yield xfrm.Policy(selector, direction, xfrm.BLOCK)
    for source in map(ipaddress.ip_network, [*own_addresses, "fe80::/10"]):
        ends = f"src {source} dst {_ANYWHERE[source.version]}"
        for kind in _OWN_ICMP[source.version]:
            selector = f"{ends} proto {kind} dev {outer}"
            yield xfrm.Policy(selector, "out", xfrm.ALLOW)


def _transit_rules(outer: str, inner: str) -> Iterable[rules.Rule]:
    for version in rules.ip_versions():
        yield _decrypted_rule(version)
        yield rules.Rule(rules.BEFORE_TUNNEL, version, None, outer)
        yield rules.Rule(rules.AFTER_TUNNEL, version, None, inner)


def _router_policies(
    pairs: Sequence[Pair], spared: Set[Pair]
) -> Iterable[xfrm.Policy]:
    for pair in pairs:
        yield from _block_policies(pair)
    for one, other in spared:
        for selector in (f"src {one} dst {other}", f"src {other} dst {one}"):
            for direction in ("in", "out", "fwd"):
                yield xfrm.Policy(selector, direction, xfrm.BYPASS)


def _router_rules(
    pairs: Sequence[Pair], spared: Set[Pair], outer: str
) -> Iterable[rules.Rule]:
    for local, peer in pairs:
        yield rules.Rule(
            rules.AT_GATEWAY, local.version, None, outer, *_ends(peer, local)
        )
        yield _decrypted_rule(local.version)
        yield _drop_rule((local, peer))
    for _, own in spared:
        yield rules.Rule(
            rules.BEFORE_TUNNEL,
            own.version,
            rules.MAIN_TABLE,
            destination=str(own),
        )


def _swallowed(pairs: Sequence[Pair], own_subnets: Set[Network]) -> set[Pair]:
    """Pair local subnets with those of the router that a peer CIDR holds.

    Their traffic with each other, and with the router, stays at home.
    """
    return {
        (local, own)
        for local, peer in pairs
        for own in own_subnets | {local}
        if own.version == peer.version
        and peer.prefixlen < own.prefixlen
        and peer.overlaps(own)
    }


def _block_policies(pair: Pair) -> set[xfrm.Policy]:
    local, peer = pair
    # The kernel keeps one policy for each selector, so a daemon would
    # overwrite ours. With host bits set it differs, yet matches the same.
    ours = f"{local.broadcast_address}/{local.prefixlen}"
    return {
        xfrm.Policy(f"src {ours} dst {peer}", "out", xfrm.BLOCK),
        xfrm.Policy(f"src {peer} dst {ours}", "fwd", xfrm.BLOCK),
    }


def _drop_rule(pair: Pair) -> rules.Rule:
    version = pair[0].version
    return rules.Rule(rules.AFTER_TUNNEL, version, None, None, *_ends(*pair))


def _ends(*cidrs: Network) -> list[str | None]:
    return [str(cidr) if cidr.prefixlen else None for cidr in cidrs]


def _decrypted_rule(ip_version: int) -> rules.Rule:
    # Else a peer CIDR that contains a local subnet would send decrypted
    # packets back into the tunnel.
    return rules.Rule(
        rules.BEFORE_TUNNEL,
        ip_version,
        rules.MAIN_TABLE,
        constants.USERSPACE_ESP_DEVICE,
    )
