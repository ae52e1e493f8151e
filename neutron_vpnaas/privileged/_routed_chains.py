"""The iptables rules for what crosses route-based tunnels.

Their SAs take any address, so these rules do the work of traffic selectors.
Rules are spelt as iptables lists them. Nothing here has effects.
"""

from collections.abc import Iterable
import ipaddress
from typing import Any

from neutron_vpnaas import constants
from neutron_vpnaas.privileged import _address_tree
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import _routed_layout

# All packets enter at the first, and those for the router at the second too.
ADDRESSES, SERVICES = "vpntunnel", "vpninput"
# The router's own packets enter at this one.
SOURCES = "vpnoutput"

_BFD = "-p udp -m udp --dport 3784"
_BGP = (
    "-p tcp -m tcp --dport 179",
    "-p tcp -m tcp --sport 179 ! --tcp-flags FIN,SYN,RST,ACK SYN",
)
_ICMP = {4: "-p icmp", 6: "-p ipv6-icmp"}
_DROP, _PASS = "-j DROP", "-j RETURN"

Chains = dict[str, list[str]]


def by_address(ip_version: int, layout: _routed_layout.Layout) -> Chains:
    """Let a tunnel's packets pass only from its peer CIDRs to its subnets.

    A chain that is entered with -g returns to the caller of the first.
    """
    connections = _running(ip_version, layout)
    if not connections:
        return {}
    spared = [
        cidr
        for cidr in layout["spared"]
        if _flows.network(cidr).version == ip_version
    ]
    chains: Chains = {}
    entries: list[str] = []
    inside: list[str] = []
    for number, connection in enumerate(connections):
        sources, targets = (f"{ADDRESSES}-{w}{number}" for w in ("from", "to"))
        chains |= _one_of(sources, connection["peer"], targets)
        chains[sources][:0] = _each("-s", spared, _DROP)
        own = sorted(
            {a for t in connection["tunnels"] for a in t["inside"][:1]}
        )
        chains[targets] = [
            *_each("-d", [*connection["local"], *own], _PASS),
            _DROP,
        ]
        for tunnel in connection["tunnels"]:
            device = f"-i {tunnel['device']}"
            if tunnel["inside"]:
                near, far = map(_flows.network, tunnel["inside"])
                entries.append(f"-s {far} -d {near} {device} {_PASS}")
            entries.append(f"{device} -g {sources}")
            inside += tunnel["inside"]
    chains[ADDRESSES] = [
        *entries,
        # An interface that is about to be deleted has no entry above.
        f"-i {constants.TUNNEL_DEVICE_PREFIX}+ {_DROP}",
        *_each("-d", sorted(set(inside)), _DROP),
    ]
    return chains


def by_service(ip_version: int, layout: _routed_layout.Layout) -> Chains:
    """Let a tunnel's packets reach the router only for BGP, BFD and ICMP."""
    rules = []
    for connection in _running(ip_version, layout):
        services = [*_BGP] * connection["has_bgp"]
        services += [_BFD] * connection["has_bfd"]
        for tunnel in connection["tunnels"]:
            device = f"-i {tunnel['device']}"
            rules += [
                f"-s {_flows.network(tunnel['inside'][1])} {device} "
                f"{service} {_PASS}"
                for service in services
            ]
            rules += [
                f"{device} {_ICMP[ip_version]} {_PASS}",
                f"{device} {_DROP}",
            ]
    # BIRD listens for BFD on every address of both IP versions.
    if any(connection["has_bfd"] for connection in layout["connections"]):
        rules.append(f"{_BFD} {_DROP}")
    return {SERVICES: rules} if rules else {}


def by_source(ip_version: int, layout: _routed_layout.Layout) -> Chains:
    """Keep the inside addresses, which a tenant chooses, in their tunnels."""
    near = [
        (_flows.network(tunnel["inside"][0]), tunnel["device"])
        for connection in _running(ip_version, layout)
        for tunnel in connection["tunnels"]
        if tunnel["inside"]
    ]
    rules = [f"-s {address} -o {device} {_PASS}" for address, device in near]
    rules += sorted({f"-s {address} {_DROP}" for address, _ in near})
    return {SOURCES: rules} if rules else {}


def _running(
    ip_version: int, layout: _routed_layout.Layout
) -> list[_routed_layout.Connection]:
    return [
        connection
        for connection in layout["connections"]
        if connection["ip_version"] == ip_version and connection["tunnels"]
    ]


def _each(flag: str, cidrs: Iterable[str], action: str) -> list[str]:
    return [
        _address_tree.rule(flag, network, action)
        for network in map(_flows.network, cidrs)
    ]


def _one_of(name: str, sources: Iterable[str], target: str) -> Chains:
    """Give chains that go to the target from these, and drop the rest."""
    networks: list[Any] = list(map(_flows.network, sources))
    # A packet never comes back to a wider network, so none may hold another.
    entries = [(n, target) for n in ipaddress.collapse_addresses(networks)]
    chains = _address_tree.chains(name, "-s", entries, 3, jump="-g")
    return {name: [*rules, _DROP] for name, rules in chains.items()}
