"""Plays an agent: for each line of input, makes the call of that name.

Each report gives every service of the last fetch the other status.
"""

import itertools
import logging
import sys
from typing import Any

from oslo_config import cfg
import oslo_messaging

_CONTEXT = {"is_admin": True, "roles": ["admin"]}


def _report(services: list[Any], status: str) -> list[dict[str, Any]]:
    entry = {"status": status, "updated_pending_status": True}
    return [
        entry
        | {
            "id": service["id"],
            "ipsec_site_connections": {
                row["id"]: entry for row in service["ipsec_site_connections"]
            },
        }
        for service in services
    ]


def main(url: str, host: str) -> None:
    logging.basicConfig(level=logging.ERROR)
    oslo_messaging.set_transport_defaults("neutron")
    server = oslo_messaging.get_rpc_client(
        oslo_messaging.get_rpc_transport(cfg.CONF, url),
        oslo_messaging.Target(topic="ipsec_driver"),
        timeout=600,
    )
    statuses = itertools.cycle(("DOWN", "ACTIVE"))
    services: list[Any] = []
    for method in map(str.strip, sys.stdin):
        if method == "update_status":
            report = _report(services, next(statuses))
            server.call(_CONTEXT, method, status=report)
        else:
            services = server.call(_CONTEXT, method, host=host)
        print(len(services), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
