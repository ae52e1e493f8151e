"""A tree of chains, compared with the list that it stands for."""

import ipaddress
import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.privileged import _address_tree
from tests.unit.agent import fakes
from tests.unit.paths.packets import Packet

DEPTH = 2
# Only the first eight bits vary, so that many networks hold others.
PREFIXES = strategies.lists(
    strategies.tuples(strategies.integers(0, 255), strategies.integers(0, 8)),
    min_size=9,
    max_size=60,
)


def met(chains, name, packet, depth=0):
    """Yield each entry's chain that the packet enters, with its depth."""
    for rule in filter(packet.matches, chains[name]):
        target = rule.split()[-1]
        if target in chains:
            yield from met(chains, target, packet, depth + 1)
        else:
            yield target, depth


class TreeTest(unittest.TestCase):
    @hypothesis.settings(fakes.seeded, max_examples=30)
    @hypothesis.given(PREFIXES, strategies.sampled_from([4, 16]))
    def test_a_packet_meets_its_entries_longest_first(self, prefixes, size):
        entries = [
            (
                ipaddress.ip_network((bytes([byte] * size), length), False),
                f"entry{number}",
            )
            for number, (byte, length) in enumerate(prefixes)
        ]
        chains = _address_tree.chains("top", "-s", entries, DEPTH)
        entries.sort(key=lambda entry: -entry[0].prefixlen)
        for byte in {byte ^ bit for byte, _ in prefixes for bit in (0, 1)}:
            address = ipaddress.ip_address(bytes([byte] * size))
            found = dict(met(chains, "top", Packet(*[str(address)] * 2)))
            self.assertEqual(
                [name for network, name in entries if address in network],
                list(found),
            )
            self.assertLessEqual(max(found.values(), default=0), DEPTH)
