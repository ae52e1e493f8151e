"""The routing rules that lead traffic into route-based tunnels.

Each connection's tables are consulted only for its local subnets. The longest
peer CIDR comes first, and keeps its packets even if it has no route.

The kernel tries the rules one by one, for each packet. So a connection's peer
CIDRs share the rules of its shortest prefix, except for those that have to
come before a CIDR of another connection.
"""

from collections.abc import Iterator
from collections.abc import Sequence

from neutron_vpnaas.privileged import _address_tree
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _routed_layout
from neutron_vpnaas.privileged import _routed_tables
from neutron_vpnaas.privileged import rules

# charon's rule for user-space ESP is at 220, and would take every packet.
_PAST_CHARON = 219
_FIRST, _OUTSIDE, _SPARED = 32100, 32101, 32102
# Each of these two is followed by two priorities for each prefix length.
_FORWARDED, _OWN = 32110, 32400
_OWN_BY_MAIN, _LAST = _OWN - 1, 32700


def is_ours(priority: int) -> bool:
    return priority == _PAST_CHARON or _FIRST <= priority <= _LAST


def build(ip_version: int, layout: _routed_layout.Layout) -> set[rules.Rule]:
    connections = [
        each
        for each in layout["connections"]
        if each["ip_version"] == ip_version and each["peer"]
    ]
    peers = [set(map(_flows.network, each["peer"])) for each in connections]
    found: set[rules.Rule] = set()
    for number, connection in enumerate(connections):
        others = set().union(*peers[:number], *peers[number + 1 :])
        found.update(_of_connection(connection, [*peers[number]], others))
    return found and found | set(_common(ip_version, layout))


def changes(
    present: set[rules.Rule], wanted: set[rules.Rule]
) -> list[tuple[str, rules.Rule]]:
    """After each, a packet's first rule is its old first or its new one."""
    old, new = (
        sorted(found, key=lambda rule: rule.priority)
        for found in (present - wanted, wanted - present)
    )
    return [
        *(("add", rule) for rule in new),
        *(("del", rule) for rule in reversed(old)),
    ]


def _common(
    version: int, layout: _routed_layout.Layout
) -> Iterator[rules.Rule]:
    main = rules.MAIN_TABLE
    if layout["userspace_esp"]:
        yield rules.Rule(_PAST_CHARON, version, 0, action="goto", goto=_FIRST)
        yield rules.Rule(_FIRST, version, 0, action="nop")
    # IKE and ESP must not enter a tunnel whose peer CIDR holds a peer.
    for address in map(_flows.network, layout["outside_addresses"]):
        if address.version == version:
            yield rules.Rule(_OUTSIDE, version, main, source=str(address))
    for subnet in map(_flows.network, layout["spared"]):
        if subnet.version == version:
            yield rules.Rule(_SPARED, version, main, destination=str(subnet))
    # The router's own packets take a tunnel only in place of a default route.
    yield rules.Rule(_OWN_BY_MAIN, version, main, "lo", shortest_route=1)


def _of_connection(
    connection: _routed_layout.Connection,
    peers: Sequence[_flows.Network],
    others: set[_flows.Network],
) -> Iterator[rules.Rule]:
    """`others` has the peer CIDRs of the other connections."""
    version, table = connection["ip_version"], connection["table"]
    unreachable = _routed_tables.unreachable(connection)
    shortest = min(peer.prefixlen for peer in peers)
    is_contested = _routed_tables.within(others, shortest)
    whole = _address_tree.supernet(peers)
    # The kernel takes a rule without a destination for a duplicate of any that
    # differs only in having one, such as the rule that it is to replace.
    shared = whole.subnets() if shortest and not whole.prefixlen else [whole]
    targets = [(part, shortest) for part in shared] + [
        (peer, peer.prefixlen)
        for peer in peers
        if peer.prefixlen > shortest and is_contested(peer)
    ]
    origins = [
        (_FORWARDED, None, _match(_flows.network(cidr)))
        for cidr in connection["local"]
    ]
    for target, length in targets:
        offset = 2 * (target.max_prefixlen - length)
        for start, device, source in (*origins, (_OWN, "lo", None)):
            matches, priority = (
                (device, _match(target), source),
                start + offset,
            )
            yield rules.Rule(priority, version, table, *matches)
            # Another connection with the same pair gets its turn before this.
            yield rules.Rule(priority + 1, version, unreachable, *matches)


def _match(network: _flows.Network) -> str | None:
    """Spell a network as the kernel lists it in a rule."""
    return str(network) if network.prefixlen else None
