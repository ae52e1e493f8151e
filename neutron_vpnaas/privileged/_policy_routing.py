"""Routing to user-space ESP, in the namespace of the calling thread.

One rule for each pair of subnets would grow with their product. So a list of
rules tests the destination, and jumps to a list that tests the source. Such
rules cannot be edited in place. A new set is written to a spare range of
priorities, and then the one rule that leads to them is switched. Every other
way through the rules jumps over both ranges.
"""

from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
from typing import Any

import pyroute2

from neutron_vpnaas import constants
from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import rules

# kernel-libipsec has a route here for each peer CIDR that has an SA.
_TUNNEL_TABLE = 220
# The number of priorities in each range.
_SIZE = 15000
_STARTS = (2000, 2000 + _SIZE)
_BEFORE_RANGES, _AFTER_RANGES = _STARTS[0] - 1, _STARTS[1] + _SIZE
# The priority of the rule that leads to each range. It comes before charon's
# own rule, which would send every source to the tunnel table.
_ENTRIES = dict(zip(_STARTS, (211, 212), strict=True))

Treatments = Mapping[_flows.Pair, _flows.Treatment]


def to_userspace_esp(
    start: int,
    treatments: Treatments,
    spared: Iterable[_flows.Network],
    gateway_addresses: Iterable[str],
) -> set[rules.Rule]:
    """Give the rules that lead these pairs, and no others, to charon."""
    version = _ip_version(treatments)
    found = set(_rules(start, treatments, spared))
    end = start + _SIZE - 2
    # IKE and ESP must not enter a tunnel whose peer CIDR holds another peer.
    found.update(
        rules.Rule(end - 1, version, rules.MAIN_TABLE, source=str(address))
        for address in map(_flows.network, gateway_addresses)
        if address.version == version
    )
    # The router's own ICMP errors take the tunnel to a host behind the peer.
    return found | {rules.Rule(end, version, _TUNNEL_TABLE, "lo")}


def changes(
    ip_version: int,
    present: set[rules.Rule],
    treatments: Treatments,
    spared: Collection[_flows.Network],
    gateway_addresses: Collection[str],
) -> list[tuple[str, rules.Rule]]:
    """Give the commands that lead from the present rules to the wanted.

    After any command, a packet is routed either as before or as afterwards.
    """

    def jump(priority: int, target: int) -> rules.Rule:
        return rules.Rule(priority, ip_version, 0, action="goto", goto=target)

    def wanted_at(start: int) -> set[rules.Rule]:
        entry = jump(_ENTRIES[start], start)
        found = to_userspace_esp(start, treatments, spared, gateway_addresses)
        return {entry, *bypass, *found}

    bypass = [
        rules.Rule(_AFTER_RANGES, ip_version, 0, action="nop"),
        jump(_BEFORE_RANGES, _AFTER_RANGES),
    ]
    is_first_in_use = jump(_ENTRIES[_STARTS[0]], _STARTS[0]) in present
    in_use, spare = _STARTS if is_first_in_use else _STARTS[::-1]
    if treatments and present == wanted_at(in_use):
        return []
    wanted = wanted_at(spare) if treatments else set()
    # An entry rule has the lowest number, so it is added last and deleted
    # first.
    old, new = (
        sorted(found.difference(bypass), key=lambda rule: rule.priority)
        for found in (present - wanted, wanted - present)
    )
    # A write that was interrupted may have left rules in the spare range.
    leftovers = {r for r in old if spare <= r.priority < spare + _SIZE}
    return [
        *(("add", rule) for rule in bypass if rule in wanted - present),
        *(("del", rule) for rule in leftovers),
        *(("add", rule) for rule in reversed(new)),
        *(("del", rule) for rule in old if rule not in leftovers),
        *(("del", r) for r in reversed(bypass) if r in present - wanted),
    ]


def set_for_userspace_esp(
    treatments: Treatments,
    spared: Collection[_flows.Network],
    gateway_addresses: Collection[str],
) -> None:
    with pyroute2.IPRoute() as route:
        for version in rules.ip_versions():
            these = {
                pair: treatment
                for pair, treatment in treatments.items()
                if pair[0].version == version
            }
            present = rules.listed(route, version, _is_ours)
            for command, rule in changes(
                version, present, these, spared, gateway_addresses
            ):
                rules.change(route, command, [rule])


def clear() -> None:
    set_for_userspace_esp({}, (), ())


def decrypted_rule(ip_version: int) -> rules.Rule:
    """Give the rule that routes decrypted packets by the main table.

    If a peer CIDR holds a local subnet, they would otherwise loop.
    """
    return rules.Rule(
        rules.BEFORE_TUNNEL,
        ip_version,
        rules.MAIN_TABLE,
        constants.USERSPACE_ESP_DEVICE,
    )


def _rules(
    start: int,
    treatments: Treatments,
    spared: Iterable[_flows.Network],
) -> Iterator[rules.Rule]:
    version = _ip_version(treatments)

    def rule(priority: int, table: int = 0, **more: Any) -> rules.Rule:
        return rules.Rule(priority, version, table, **more)

    yield rule(start, action="nop")
    for subnet in spared:
        if subnet.version == version:
            yield rule(start + 1, rules.MAIN_TABLE, destination=str(subnet))
    groups = _flows.grouped(
        {
            pair: (pair[1].prefixlen, treatment.shortest_route)
            for pair, treatment in treatments.items()
        }
    )
    if 4 * len(groups) + 6 > _SIZE:
        raise privileged.Error("the connections need too many routing rules")
    groups.sort(key=lambda group: -group[0][0])
    first = start + 2
    for (_, shortest), subnets, peers in groups:
        skip, look_up, drop, following = range(first + 1, first + 5)
        for peer in peers:
            target = str(peer) if peer.prefixlen else None
            yield rule(first, destination=target, action="goto", goto=look_up)
        yield rule(skip, action="goto", goto=following)
        for subnet in subnets:
            yield rule(
                look_up,
                _TUNNEL_TABLE,
                source=str(subnet),
                shortest_route=shortest,
            )
            yield rule(drop, source=str(subnet), action="blackhole")
        first = following
    yield rule(first, action="nop")
    yield rule(start + _SIZE - 1, action="goto", goto=_AFTER_RANGES)


def _ip_version(treatments: Treatments) -> int:
    return next(iter(treatments))[0].version


def _is_ours(priority: int) -> bool:
    is_in_range = _BEFORE_RANGES <= priority <= _AFTER_RANGES
    return is_in_range or priority in _ENTRIES.values()
