"""Answers an OVN agent's RPC from a file of routers, in place of Neutron.

Each line of input is "active", or "enable" or "disable" and a router's number.
The answer is a line with the number of connections that are ACTIVE.
"""

from collections.abc import Collection
from collections.abc import Sequence
import hashlib
import json
import logging
import pathlib
import sys
import threading
from typing import Any

from oslo_config import cfg
import oslo_messaging

Row = dict[str, Any]


class Router:
    """It has one service with one connection."""

    def __init__(self, service: Row, wiring: Row) -> None:
        self.service, self.wiring = service, wiring
        self.id: str = service["router_id"]
        (self.connection,) = service["ipsec_site_connections"]
        self.revision: Row = {"generation": 1, "key_rank": None}
        self.revision |= {"observed_generation": None, "status_host": None}

    def digest(self) -> str:
        text = json.dumps([self.service, self.revision])
        return hashlib.sha256(text.encode()).hexdigest()[:24]

    def set_enabled(self, is_enabled: bool) -> None:
        self.connection["admin_state_up"] = is_enabled
        self.revision["generation"] += 1

    def store(self, host: str, report: Row) -> None:
        if report["updated_pending_status"]:
            self.service["status"] = report["status"]
        for entry in report["ipsec_site_connections"].values():
            if entry["updated_pending_status"]:
                self.connection["status"] = entry["status"]
            for name in ("status_reason", "status_detail"):
                self.connection[name] = entry.get(name)
            self.revision["status_host"] = host
            self.revision["observed_generation"] = entry.get("generation")


class Server:
    target = oslo_messaging.Target(version="1.6")

    def __init__(self, routers: Sequence[Router]) -> None:
        self._routers = {each.service["id"]: each for each in routers}
        self._lock = threading.Lock()

    def sync(
        self,
        context: object,
        router_ids: Collection[str] | None,
        known: Collection[str] = (),
        **about_the_host: object,
    ) -> Row:
        with self._lock:
            asked = {
                each.digest(): each
                for each in self._routers.values()
                if router_ids is None or each.id in router_ids
            }
        unchanged = asked.keys() & known
        sent = {k: v for k, v in asked.items() if k not in unchanged}
        return {
            "services": [each.service for each in sent.values()],
            "withheld": [],
            "revisions": {
                each.connection["id"]: each.revision for each in sent.values()
            },
            "wiring": {each.id: each.wiring for each in sent.values()},
            "unchanged": list(unchanged),
            "digests": {k: [v.service["id"]] for k, v in sent.items()},
        }

    def report(
        self, context: object, host: str, status: list[Row], **more: object
    ) -> None:
        with self._lock:
            for report in status:
                self._routers[report["id"]].store(host, report)

    def report_usage(self, context: object, **arguments: object) -> None:
        """Nobody reads the statistics."""


def main(url: str, host: str, path: str) -> None:
    logging.basicConfig(level=logging.ERROR)
    rows = json.loads(pathlib.Path(path).read_text())
    routers = [Router(*each) for each in rows]
    oslo_messaging.set_transport_defaults("neutron")
    transport = oslo_messaging.get_rpc_transport(cfg.CONF, url)
    target = oslo_messaging.Target(topic="ipsec_driver", server="stand-in")
    oslo_messaging.get_rpc_server(transport, target, [Server(routers)]).start()
    agent = oslo_messaging.get_rpc_client(
        transport, oslo_messaging.Target(topic="ipsec_agent", server=host)
    )
    for command, *numbers in map(str.split, sys.stdin):
        for router in (routers[int(number)] for number in numbers):
            router.set_enabled(command == "enable")
            agent.cast({}, "vpnservice_updated", router={"id": router.id})
        statuses = [each.connection["status"] for each in routers]
        print(statuses.count("ACTIVE"), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
