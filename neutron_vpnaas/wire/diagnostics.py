"""The agent's answer to a request for diagnostics."""

import dataclasses
import time
from typing import Any

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.model import _coverage

TIME_FORMAT = constants.TIME_FORMAT
_MOST_MISSING = 1024


def write_diagnostics(
    connection: model.SiteConnection, found: model.Inspection
) -> dict[str, Any]:
    """Build the agent's part of the API's diagnostics."""
    ike, children = found.ike, found.children
    rekeys = [sa.next_rekey for sa in (ike, *children) if sa]
    shortfall = _coverage.Coverage(*connection.selectors).shortfall(children)
    states = dict.fromkeys(shortfall.absent, "DOWN")
    states |= dict.fromkeys(shortfall.narrowed, "PARTIALLY_UP")
    return {
        "subnet_pairs": [
            _pair(pair) | {"state": states.get(pair, "UP")}
            for pair in connection.pairs
        ],
        "not_carried": list(map(_pair, shortfall.missing[:_MOST_MISSING])),
        "peer_address": ike and ike.peer_address,
        "peer_port": ike and ike.peer_port,
        "ike_algorithms": ike and ike.algorithms,
        "ppk_used": ike and ike.has_ppk,
        "additional_key_exchange": ike and ike.additional_key_exchange,
        "nat_traversal": ike and ike.nat_traversal,
        "uptime": ike and ike.age,
        "next_rekey": min((n for n in rekeys if n is not None), default=None),
        **{
            field.name: sum(getattr(c.traffic, field.name) for c in children)
            for field in dataclasses.fields(model.Traffic)
        },
        "ipsec_sas": [
            {
                "local_cidrs": list(map(str, child.local)),
                "peer_cidrs": list(map(str, child.peer)),
                "algorithms": child.algorithms,
                "next_rekey": child.next_rekey,
                **dataclasses.asdict(child.traffic),
            }
            for child in children
        ],
        "events": [
            {
                "time": time.strftime(TIME_FORMAT, time.gmtime(event.time)),
                "text": event.text,
            }
            for event in found.events
        ],
    }


def _pair(pair: model.Pair) -> dict[str, str]:
    return {"local_cidr": str(pair[0]), "peer_cidr": str(pair[1])}
