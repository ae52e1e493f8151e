"""A forwarded packet, and what a set of iptables chains does with it."""

import dataclasses
import fnmatch
import ipaddress
import re

from neutron_vpnaas.privileged import _filter_chains
from neutron_vpnaas.privileged import _flows


def holds(cidr, address):
    return not cidr or ipaddress.ip_address(address) in _flows.network(cidr)


def _is_named(pattern, device):
    return fnmatch.fnmatchcase(device, pattern.replace("+", "*"))


@dataclasses.dataclass
class Packet:
    source: str
    target: str
    # The address of the peer whose kernel SA has been chosen for it.
    peer: str | None = None
    arrives_on: str = "qr-1"
    leaves_on: str = "qg-1"
    is_translated: bool = False
    was_decrypted: bool = False

    def matches(self, rule):
        options = dict(re.findall(r"(?<!\S)(-[-\w]+) ([^-\s]\S*)", rule))
        by_direction = {"in": self.was_decrypted, "out": self.peer is not None}
        is_encrypted = by_direction.get(options.get("--dir"), False)
        return (
            holds(options.get("-s"), self.source)
            and holds(options.get("-d"), self.target)
            and _is_named(options.get("-i", "+"), self.arrives_on)
            and _is_named(options.get("-o", "+"), self.leaves_on)
            and options.get("--pol") != ("none" if is_encrypted else "ipsec")
            and holds(options.get("--tunnel-dst"), self.peer_as_matched())
            and ("--ctstate" not in options or self.is_translated)
            and "-p" not in options
        )

    def peer_as_matched(self):
        packed = ipaddress.ip_address(self.peer or "0.0.0.0").packed
        return packed + bytes(12) if ":" in self.source else packed

    def is_dropped(self, chains, start=_filter_chains.CHAIN):
        return self._verdict(chains, start) == "DROP"

    def _verdict(self, chains, name):
        for rule in filter(self.matches, chains[name]):
            *_, flag, target = rule.split()
            if target == "RETURN":
                return None
            if target not in chains:
                return target
            # A chain that is entered with -g does not come back here.
            if (verdict := self._verdict(chains, target)) or flag == "-g":
                return verdict
        return None
