"""The metrics that describe an inventory."""

from collections.abc import Iterator
import datetime

from prometheus_client import core

from neutron_vpnaas_client._exporter.inventory import Inventory
from neutron_vpnaas_client._rest import Resource

PREFIX = "neutron_vpn_"
# A name that ends in _total is a counter's, and any other is a gauge's.
_HELP = {
    "connection_info": "Always 1. Its labels describe the connection.",
    "connection_enabled": "Whether it and its service are enabled.",
    "connection_up": "Whether the connection is ACTIVE.",
    "connection_status": "Always 1. Its labels are the status and the reason.",
    "connection_status_change_timestamp_seconds": "When its status changed.",
    "connection_status_changes_total": "Changes of the connection's status.",
    "connection_bytes_total": "Bytes that the connection has carried.",
    "connection_packets_total": "Packets that the connection has carried.",
    "connection_up_seconds_total": "Time that the connection has been up.",
    "tunnel_up": "Whether a tunnel of a route-based connection is ACTIVE.",
    "certificate_expiry_timestamp_seconds": "When a certificate expires.",
    "certificate_in_use": "Whether a connection uses the certificate.",
    "agent_up": "Whether the OVN VPN agent is alive.",
    "agent_enabled": "Whether the OVN VPN agent takes new routers.",
    "agent_routers": "Routers that the OVN VPN agent has.",
}
_Sample = tuple[str, dict[str, str], float]


def families(inventory: Inventory) -> list[core.Metric]:
    found = {
        name: core.Metric(
            PREFIX + name.removesuffix("_total"),
            text,
            "counter" if name.endswith("_total") else "gauge",
        )
        for name, text in _HELP.items()
    }
    for name, labels, value in _samples(inventory):
        found[name].add_sample(PREFIX + name, labels, float(value))
    return list(found.values())


def _samples(inventory: Inventory) -> Iterator[_Sample]:
    for row in inventory.connections:
        labels = _identity("connection_id", row)
        # It may be another project's, which a reader cannot see.
        service = inventory.services.get(row["vpnservice_id"], {})
        yield from _of_status(labels, row, service)
        if totals := inventory.statistics.get(row["id"]):
            yield from _of_statistics(labels, totals)
    used = {
        row.get(field)
        for row in inventory.connections
        for field in ("local_certificate_id", "peer_ca_id")
    }
    for row in inventory.certificates:
        labels = _identity("certificate_id", row)
        expiry = _timestamp(row["expires_at"])
        yield "certificate_expiry_timestamp_seconds", labels, expiry
        yield "certificate_in_use", labels, row["id"] in used
    for row in inventory.agents:
        labels = {"host": row["host"]}
        yield "agent_up", labels, row["alive"]
        yield "agent_enabled", labels, row["enabled"]
        yield "agent_routers", labels, row["routers"]


def _of_status(
    labels: dict[str, str], row: Resource, service: Resource
) -> Iterator[_Sample]:
    info = {
        "router_id": service.get("router_id", ""),
        "route_mode": row["route_mode"],
        "peer_address": row["peer_address"],
    }
    yield "connection_info", labels | info, 1
    is_enabled = row["admin_state_up"] and service.get("admin_state_up", True)
    yield "connection_enabled", labels, is_enabled
    yield "connection_up", labels, row["status"] == "ACTIVE"
    state = {"status": row["status"], "reason": row.get("status_reason") or ""}
    yield "connection_status", labels | state, 1
    if since := row.get("status_changed_at"):
        name = "connection_status_change_timestamp_seconds"
        yield name, labels, _timestamp(since)
    for number, tunnel in enumerate(row.get("tunnels") or (), 1):
        which = {"tunnel": str(number), "peer_address": tunnel["peer_address"]}
        yield "tunnel_up", labels | which, tunnel["status"] == "ACTIVE"


def _of_statistics(
    labels: dict[str, str], totals: Resource
) -> Iterator[_Sample]:
    for unit in ("bytes", "packets"):
        for direction in ("in", "out"):
            yield (
                f"connection_{unit}_total",
                labels | {"direction": direction},
                totals[f"{unit}_{direction}"],
            )
    yield "connection_up_seconds_total", labels, totals["seconds_up"]
    yield "connection_status_changes_total", labels, totals["status_changes"]


def _identity(id_label: str, row: Resource) -> dict[str, str]:
    return {
        id_label: row["id"],
        "name": row["name"] or "",
        "project_id": row["project_id"] or "",
    }


def _timestamp(text: str) -> float:
    """Read one of the API's times, which are all in UTC."""
    moment = datetime.datetime.fromisoformat(text)
    return moment.replace(tzinfo=datetime.UTC).timestamp()
