"""The routing rules that lead traffic into route-based tunnels.

Each connection has a routing table of its own, which is consulted only for
its pairs of subnets. So no learned route can take any other traffic. The
longest peer CIDR comes first, and keeps its packets even if it has no route.
"""

from collections.abc import Iterator

from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _routed_layout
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
    found = {
        rule
        for connection in layout["connections"]
        if connection["ip_version"] == ip_version
        for rule in _of_connection(connection)
    }
    return found and found | set(_common(ip_version, layout))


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
) -> Iterator[rules.Rule]:
    version, table = connection["ip_version"], connection["table"]
    origins = [(_FORWARDED, None, _match(c)) for c in connection["local"]]
    for cidr in connection["peer"]:
        peer, target = _flows.network(cidr), _match(cidr)
        offset = 2 * (peer.max_prefixlen - peer.prefixlen)
        for start, device, source in (*origins, (_OWN, "lo", None)):
            matches, priority = (device, target, source), start + offset
            yield rules.Rule(priority, version, table, *matches)
            # Another connection with the same pair gets its turn before this.
            yield rules.Rule(priority + 1, version, 0, *matches, "unreachable")


def _match(cidr: str) -> str | None:
    """Spell a network as the kernel lists it in a rule."""
    network = _flows.network(cidr)
    return str(network) if network.prefixlen else None
