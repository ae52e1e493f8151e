"""Deciding which statuses to store. Nothing here does I/O."""

from collections.abc import Mapping
import dataclasses
import reprlib
from typing import Any

from oslo_log import log

from neutron_vpnaas import constants
from neutron_vpnaas.db.hosting import Statuses
from neutron_vpnaas.server import replies

LOG = log.getLogger(__name__)

_REPORTABLE = (constants.ACTIVE, constants.DOWN, constants.ERROR)


@dataclasses.dataclass
class Changes:
    """New statuses, by id."""

    services: dict[str, str] = dataclasses.field(default_factory=dict)
    connections: dict[str, str] = dataclasses.field(default_factory=dict)


def by_service(report: object) -> dict[str, Mapping[str, Any]]:
    """The entries of an agent's report that name a service."""
    entries = report if isinstance(report, list) else []
    return {
        entry["id"]: entry
        for entry in entries
        if isinstance(entry, dict)
        and isinstance(entry.get("id"), str)
        and entry["id"].isascii()
    }


def after_report(
    report: Mapping[str, Mapping[str, Any]], stored: Mapping[str, Statuses]
) -> Changes:
    """Ids that are not stored were deleted meanwhile, and are skipped."""
    changes = Changes()
    for service_id in report.keys() & stored.keys():
        entry, current = report[service_id], stored[service_id]
        if new := _accepted(service_id, entry, current.service):
            changes.services[service_id] = new
        reported = entry.get("ipsec_site_connections")
        if not isinstance(reported, dict):
            continue
        for key in reported.keys() & current.connections.keys():
            if new := _accepted(key, reported[key], current.connections[key]):
                changes.connections[key] = new
    return changes


def _accepted(key: str, entry: object, current: str) -> str | None:
    fields = entry if isinstance(entry, dict) else {}
    status = fields.get("status")
    if status not in _REPORTABLE:
        LOG.warning("Ignoring status %s for %s", reprlib.repr(status), key)
        return None
    if current.startswith("PENDING_") and not fields.get(
        "updated_pending_status"
    ):
        return None
    return None if status == current else str(status)


def after_reply(reply: replies.Reply) -> Changes:
    """No agent will report on what the reply leaves out."""
    changes = Changes()
    sent = {service["id"] for service in reply.services}
    for tunnel, _ in reply.broken:
        service, connection = tunnel.service, tunnel.connection
        if connection["status"] != constants.ERROR:
            changes.connections[connection["id"]] = constants.ERROR
        if service["id"] not in sent and service["status"] == constants.ACTIVE:
            changes.services[service["id"]] = constants.DOWN
    return changes
