"""The leak filter's iptables rules. Nothing here has effects.

A packet is looked up by its peer CIDR, longest prefix first, and then by its
local subnet in a second chain. A third chain decides. If the second has no
match, the search goes on with shorter prefixes. A long chain is split into a
tree. Rules are spelt as iptables lists them.
"""

from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses

from neutron_vpnaas import constants
from neutron_vpnaas.privileged import _address_tree
from neutron_vpnaas.privileged import _flows

CHAIN = "vpnaas"

_SYN = "-p tcp -m tcp --tcp-flags SYN,RST SYN"
_ENCRYPTED = "-m policy --dir out --pol ipsec"
# NAT changes the source of these packets after the filter, and then no SA
# matches them.
_TRANSLATED = "-m conntrack --ctstate SNAT,DNAT"


@dataclasses.dataclass(frozen=True)
class Position:
    """The iptables matches that depend on the kind of namespace."""

    # This matches a packet that is on its way into a tunnel.
    tunnelled: str
    # This matches a packet that has come from the external network in clear.
    from_outside: str
    # Whether the namespace also does NAT.
    has_nat: bool
    # This is `tunnelled` for a route-based connection, if that differs.
    routed: str = ""
    # These match packets that are dropped, whatever their addresses.
    denied: tuple[str, ...] = ()


def on_gateway(outer: str, userspace_esp: bool) -> Position:
    """Describe the namespace that has an L3 router's gateway."""
    from_outside = _in_clear("in", outer, userspace_esp)
    if userspace_esp:
        tunnelled = f"-o {constants.USERSPACE_ESP_DEVICE}"
        return Position(tunnelled, from_outside, has_nat=True)
    routed = f"-o {constants.TUNNEL_DEVICE_PREFIX}+"
    return Position(_ENCRYPTED, from_outside, has_nat=True, routed=routed)


def on_transit(outer: str, userspace_esp: bool) -> Position:
    """Describe an OVN router's VPN namespace, which carries nothing else."""
    return dataclasses.replace(
        on_gateway(outer, userspace_esp),
        has_nat=False,
        denied=tuple(
            _in_clear(way, outer, userspace_esp) for way in ("out", "in")
        ),
    )


def on_distributed_router() -> Position:
    """Describe a qrouter namespace whose tunnels are in a snat namespace."""
    return Position("-o qr-+", "-i rfp-+", has_nat=True)


def build(
    ip_version: int,
    position: Position,
    treatments: Mapping[_flows.Pair, _flows.Treatment],
    spared: Iterable[_flows.Network],
) -> dict[str, list[str]]:
    """Give each chain's rules. Forwarded packets enter at CHAIN."""
    chains = {CHAIN: [f"{match} -j DROP" for match in position.denied]}
    pairs = {
        pair: dataclasses.replace(treatment, shortest_route=0)
        for pair, treatment in treatments.items()
        if pair[0].version == ip_version
    }
    if not pairs:
        return chains
    groups = _flows.grouped(pairs)
    all_local = sorted({local for local, _ in pairs}, key=str)
    for way, near, far in (("in", "-d", "-s"), ("out", "-s", "-d")):
        search = f"{CHAIN}-{way}"
        start = _address_tree.chains(
            f"{search}-local", near, [(n, search) for n in all_local], 2
        )
        chains[CHAIN] += start.pop(f"{search}-local")
        chains |= start
        entries = []
        for number, (treatment, subnets, peers) in enumerate(groups):
            check, decide = f"{search}{number}", f"{search}{number}-end"
            entries += [(peer, check) for peer in peers]
            chains |= _address_tree.chains(
                check, near, [(subnet, decide) for subnet in subnets], 2
            )
            chains[decide] = list(
                _decision(way, position, treatment, ip_version)
            )
        chains |= _address_tree.chains(search, far, entries, 3)
    chains[f"{CHAIN}-out"][:0] = [
        _address_tree.rule("-d", subnet, "-j RETURN")
        for subnet in spared
        if subnet.version == ip_version
    ]
    return chains


def _decision(
    way: str, position: Position, treatment: _flows.Treatment, ip_version: int
) -> Iterator[str]:
    if treatment.is_revoked:
        yield "-j DROP"
        return
    if treatment.tcp_segment:
        yield f"{_SYN} -j TCPMSS --set-mss {treatment.tcp_segment}"
    if way == "in":
        yield f"{position.from_outside} -j DROP"
        return
    if not treatment.is_blocked:
        if position.has_nat and ip_version == 4:
            yield f"{_TRANSLATED} -j DROP"
        for peer in treatment.peers:
            yield f"{_ENCRYPTED} --mode tunnel --tunnel-dst {peer} -j ACCEPT"
        if treatment.is_routed and position.routed:
            yield f"{position.routed} -j ACCEPT"
        elif not treatment.peers:
            yield f"{position.tunnelled} -j ACCEPT"
    yield "-j DROP"


def _in_clear(way: str, outer: str, userspace_esp: bool) -> str:
    device = f"-{way[0]} {outer}"
    # In user space, tunnel traffic crosses a device of its own.
    if userspace_esp:
        return device
    return f"{device} -m policy --dir {way} --pol none"
