"""Deciding which statuses to store. Nothing here does I/O."""

from collections.abc import Mapping
import dataclasses
import reprlib
from typing import Any

from oslo_log import log

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.db import statuses
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.server.desired import replies

LOG = log.getLogger(__name__)

_REPORTABLE = (constants.ACTIVE, constants.DOWN, constants.ERROR)


@dataclasses.dataclass
class Changes:
    """What differs from the stored values, by id."""

    services: dict[str, str] = dataclasses.field(default_factory=dict)
    connections: dict[str, statuses.Change] = dataclasses.field(
        default_factory=dict
    )

    def set_connection(
        self, before: statuses.State, status: str, reason: model.Reason | None
    ) -> None:
        code, detail = (reason.code, reason.detail) if reason else (None, None)
        stored = (before.status, before.status_reason, before.status_detail)
        if stored != (status, code, detail):
            change = statuses.Change(before, status, reason)
            self.connections[before.id] = change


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
    report: Mapping[str, Mapping[str, Any]],
    stored: Mapping[str, statuses.Service],
) -> Changes:
    """Ids that are not stored were deleted meanwhile, and are skipped."""
    changes = Changes()
    for service_id in report.keys() & stored.keys():
        entry, current = report[service_id], stored[service_id]
        status = _accepted(service_id, entry, current.status)
        if status and status != current.status:
            changes.services[service_id] = status
        reported = entry.get("ipsec_site_connections")
        if not isinstance(reported, dict):
            continue
        for key in reported.keys() & current.connections.keys():
            before = current.connections[key]
            if status := _accepted(key, reported[key], before.status):
                reason = wire.read_reason(reported[key])
                changes.set_connection(before, status, reason)
    return changes


def _accepted(key: str, entry: object, current: str) -> str | None:
    """Give the status to hold from now on; None if the entry is junk."""
    fields = entry if isinstance(entry, dict) else {}
    status = fields.get("status")
    if status not in _REPORTABLE:
        LOG.warning("Ignoring status %s for %s", reprlib.repr(status), key)
        return None
    if current.startswith("PENDING_") and not fields.get(
        "updated_pending_status"
    ):
        return current
    return str(status)


def after_reply(reply: replies.Reply) -> Changes:
    """No agent will report on what the reply leaves out."""
    changes = Changes()
    sent = {service["id"] for service in reply.services}
    for tunnel, why in reply.broken:
        service = tunnel.service
        changes.set_connection(
            statuses.State.of(tunnel.connection),
            constants.ERROR,
            Cause.UNSUPPORTED.explain(more=why),
        )
        if service["id"] not in sent and service["status"] == constants.ACTIVE:
            changes.services[service["id"]] = constants.DOWN
    return changes


def without_agent(stored: Mapping[str, statuses.Service]) -> Changes:
    changes, reason = Changes(), Cause.NO_AGENT.explain()
    for service_id, service in stored.items():
        if service.status != constants.DOWN:
            changes.services[service_id] = constants.DOWN
        for state in service.connections.values():
            # An agent's return will not mend any other ERROR.
            if (
                state.status != constants.ERROR
                or state.status_reason == Cause.HOST_FAILED.code
            ):
                changes.set_connection(state, constants.DOWN, reason)
    return changes
