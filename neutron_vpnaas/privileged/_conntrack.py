"""Tracked connections, in the namespace of the calling thread."""

import collections
from collections.abc import Iterable
from collections.abc import Iterator
import ipaddress
import logging
import re

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import _flows
from neutron_vpnaas.privileged import namespaces

LOG = logging.getLogger(__name__)

# A line has the addresses of the flow's first packet, and then of a reply. A
# reply from another address means a flow to a floating IP of the same router,
# which is meant to be translated.
_ORIGINAL = re.compile(r" src=(\S+) dst=(\S+) .* src=\2 ")


def forget_translated(pairs: Iterable[_flows.Pair]) -> None:
    """Delete the flows of these pairs that began under SNAT.

    They would keep their SNAT, and so the leak filter would drop them.
    """
    if not (ipv4 := [pair for pair in pairs if pair[0].version == 4]):
        return
    try:
        listing = namespaces.run("conntrack", "--dump", "--src-nat")
        for local, peer in set(pairs_in(listing, ipv4)):
            _delete(local, peer)
    except privileged.Error as error:
        LOG.warning("Flows that began before the VPN may stall: %s", error)


def pairs_in(
    listing: str, pairs: Iterable[_flows.Pair]
) -> Iterator[_flows.Pair]:
    """Yield the pair of each listed flow that belongs to one."""
    by_masks: dict[tuple[int, int], dict[tuple[int, int], _flows.Pair]]
    by_masks = collections.defaultdict(dict)
    for local, peer in pairs:
        masks = int(local.netmask), int(peer.netmask)
        key = int(local.network_address), int(peer.network_address)
        by_masks[masks][key] = local, peer
    for ends in set(_ORIGINAL.findall(listing)):
        source, target = (int(ipaddress.ip_address(end)) for end in ends)
        for (near, far), known in by_masks.items():
            if pair := known.get((source & near, target & far)):
                yield pair


def _delete(local: _flows.Network, peer: _flows.Network) -> None:
    try:
        namespaces.run(
            *("conntrack", "--delete", "--src-nat"),
            *("--orig-src", str(local), "--orig-dst", str(peer)),
        )
    except privileged.Error as error:
        # conntrack also fails when the flows have ended by themselves.
        if " 0 flow entries" not in str(error):
            raise
