"""Completing a reply to sync that leaves out what the agent has already."""

from typing import Any

from neutron_vpnaas.wire.desired import Payload


class Known:
    """The parts of the last reply, each under the server's digest of it."""

    def __init__(self) -> None:
        self._parts: dict[str, Payload] = {}

    def digests(self) -> list[str]:
        return list(self._parts)

    def complete(self, reply: Payload) -> Payload:
        """Give the whole reply, and keep its parts for the next one."""
        kept = {digest: self._parts[digest] for digest in reply["unchanged"]}
        whole: dict[str, Any] = {
            "services": list(reply["services"]),
            "withheld": reply["withheld"],
            "revisions": dict(reply["revisions"]),
            "wiring": dict(reply["wiring"]),
        }
        for part in kept.values():
            whole["services"] += part["services"]
            whole["revisions"] |= part["revisions"]
            whole["wiring"] |= part["wiring"]
        services = {service["id"]: service for service in reply["services"]}
        self._parts = kept | {
            digest: _part(reply, [services[id_] for id_ in ids])
            for digest, ids in reply["digests"].items()
        }
        return whole


def _part(reply: Payload, services: list[Payload]) -> Payload:
    """Give what a reply says about these services, which share a router."""
    router_id, wiring = services[0]["router_id"], reply["wiring"]
    return {
        "services": services,
        "revisions": {
            row["id"]: reply["revisions"][row["id"]]
            for service in services
            for row in service["ipsec_site_connections"]
        },
        "wiring": {router_id: wiring[router_id]}
        if router_id in wiring
        else {},
    }
