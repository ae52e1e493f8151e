"""Splitting a long list of iptables rules into a tree of short chains.

The kernel tries a chain's rules one by one, for each packet. Nothing here has
effects.
"""

from collections.abc import Sequence
import ipaddress
import itertools

from neutron_vpnaas.privileged import _flows

# A network, and the chain that its packets enter.
Entry = tuple[_flows.Network, str]

_BRANCHES = 8


def chains(
    name: str,
    flag: str,
    entries: Sequence[Entry],
    depth: int,
    jump: str = "-j",
) -> dict[str, list[str]]:
    """Give the chain `name`, and those up to `depth` levels below it.

    A packet meets its entries longest prefix first. `flag` is -s or -d.
    nftables refuses chains that are nested more than 15 deep.
    """
    found: dict[str, list[str]] = {}
    numbers = itertools.count()

    def add(chain: str, these: Sequence[Entry], levels: int) -> None:
        branches: list[Entry] = []
        if levels and len(these) > _BRANCHES:
            parts, these = _split(these)
            for part in parts:
                if len(part) == 1:
                    branches += part
                    continue
                below = f"{name}-{next(numbers)}"
                branches.append((_around(part), below))
                add(below, part, levels - 1)
        ordered = sorted(these, key=lambda entry: -entry[0].prefixlen)
        found[chain] = [
            rule(flag, network, f"{jump} {target}")
            for network, target in (*branches, *ordered)
        ]

    add(name, entries, depth)
    return found


def rule(flag: str, network: _flows.Network, action: str) -> str:
    return f"{flag} {network} {action}" if network.prefixlen else action


def supernet(networks: Sequence[_flows.Network]) -> _flows.Network:
    """Give the smallest network that holds all of these."""
    first = min(each.network_address for each in networks)
    last = max(int(each.broadcast_address) for each in networks)
    length = first.max_prefixlen - (int(first) ^ last).bit_length()
    return ipaddress.ip_network((first, length), strict=False)


def _around(entries: Sequence[Entry]) -> _flows.Network:
    return supernet([network for network, _ in entries])


def _split(
    entries: Sequence[Entry],
) -> tuple[list[Sequence[Entry]], list[Entry]]:
    """Give parts that do not overlap, and the entries too wide for a part."""
    parts, wide = [entries], []
    while 0 < len(parts) < _BRANCHES:
        parts.sort(key=len)
        if len(parts[-1]) == 1:
            break
        largest = parts.pop()
        whole = _around(largest)
        wide += [entry for entry in largest if entry[0] == whole]
        rest = [entry for entry in largest if entry[0] != whole]
        for half in whole.subnets() if rest else ():
            if part := [e for e in rest if e[0].network_address in half]:
                parts.append(part)
    return sorted(parts, key=lambda part: _around(part).network_address), wide
