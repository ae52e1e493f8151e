"""Plays an agent: for each line of input, makes the call of that name.

Each report gives every service of the last fetch the other status. The answer
is a line with the number of services, and the bytes of the call and its reply.
"""

import itertools
import json
import logging
import sys
from typing import Any

from oslo_config import cfg
import oslo_messaging

_CONTEXT = {"is_admin": True, "roles": ["admin"]}


def _entry(id_: str, status: str) -> dict[str, Any]:
    entry = {"status": status, "updated_pending_status": True}
    if status == "ACTIVE":
        return entry
    # A real detail names the peer, and so differs for each connection.
    return entry | {
        "status_reason": "PEER_UNREACHABLE",
        "status_detail": f"The peer of {id_} does not answer.",
    }


def _report(services: list[Any], status: str) -> list[dict[str, Any]]:
    return [
        {
            "id": service["id"],
            "status": status,
            "updated_pending_status": True,
            "ipsec_site_connections": {
                row["id"]: _entry(row["id"], status)
                for row in service["ipsec_site_connections"]
            },
        }
        for service in services
    ]


def main(url: str, host: str, profile: str) -> None:
    logging.basicConfig(level=logging.ERROR)
    oslo_messaging.set_transport_defaults("neutron")
    server = oslo_messaging.get_rpc_client(
        oslo_messaging.get_rpc_transport(cfg.CONF, url),
        oslo_messaging.Target(topic="ipsec_driver"),
        timeout=600,
    )
    statuses = itertools.cycle(("DOWN", "ACTIVE"))
    services: list[Any] = []
    known: list[str] = []
    for method in map(str.strip, sys.stdin):
        version = {"report": "1.3", "sync": "1.6"}.get(method, "1.0")
        sent: dict[str, Any] = {}
        if method != "update_status":
            sent["host"] = host
        if method in ("update_status", "report"):
            sent["status"] = _report(services, next(statuses))
        if method == "sync":
            sent |= {"capabilities": [], "resync_interval": 60, "known": known}
            if profile == "l3":
                sent["forwarding"] = list({s["router_id"] for s in services})
        reply = server.prepare(version=version).call(_CONTEXT, method, **sent)
        if method == "get_vpn_services_on_host":
            services = reply
        if method == "sync":
            known = [*reply["unchanged"], *reply["digests"]]
        print(len(services), len(json.dumps([sent, reply])), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
