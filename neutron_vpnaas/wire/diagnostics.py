"""The agent's answer to a request for diagnostics."""

import dataclasses
import time
from typing import Any

from neutron_vpnaas import model

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"


def write_diagnostics(
    connection: model.SiteConnection, found: model.Inspection
) -> dict[str, Any]:
    """Build the agent's part of the API's diagnostics."""
    ike, children = found.ike, found.children
    rekeys = [sa.next_rekey for sa in (ike, *children) if sa]
    return {
        "subnet_pairs": [
            {
                "local_cidr": str(local),
                "peer_cidr": str(peer),
                "state": "UP"
                if any(
                    model.covers(child.local, child.peer, (local, peer))
                    for child in children
                )
                else "DOWN",
            }
            for local, peer in connection.pairs
        ],
        "ike_algorithms": ike and ike.algorithms,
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
