"""The statuses that the server holds, and those that an agent reports."""

from collections.abc import Iterable
import re

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.wire.desired import Payload

_CODE = re.compile(r"[A-Z][A-Z_]{0,63}")
_STATUSES = (constants.ACTIVE, constants.DOWN, constants.ERROR)


def read_statuses(services: Iterable[Payload]) -> dict[str, str]:
    """Give the stored status of each service and connection in a reply."""
    return {
        resource["id"]: resource["status"]
        for service in services
        for resource in (service, *service["ipsec_site_connections"])
    }


def read_reasons(
    services: Iterable[Payload],
) -> dict[str, model.Reason | None]:
    """Give each connection's stored reason, if the server keeps reasons."""
    return {
        row["id"]: read_reason(row)
        for service in services
        for row in service["ipsec_site_connections"]
        if "status_reason" in row
    }


def read_claims(
    services: Iterable[Payload], revisions: Payload, host: str
) -> dict[str, dict[str, int | None]]:
    """Give, by router and connection, the generation that a host has reported.

    It is 0 if the host's report named none, and None if the stored status is
    not that host's.
    """
    claims: dict[str, dict[str, int | None]] = {}
    for service in services:
        for row in service["ipsec_site_connections"]:
            if revision := revisions.get(row["id"]):
                is_ours = revision["status_host"] == host
                claims.setdefault(service["router_id"], {})[row["id"]] = (
                    (revision["observed_generation"] or 0) if is_ours else None
                )
    return claims


def read_reason(fields: Payload) -> model.Reason | None:
    code, detail = fields.get("status_reason"), fields.get("status_detail")
    if not (isinstance(code, str) and isinstance(detail, str)):
        return None
    return model.Reason.of(code, detail) if _CODE.fullmatch(code) else None


def read_tunnels(fields: Payload) -> tuple[model.TunnelStatus, ...]:
    """Give the statuses of the tunnels in a report's entry, in their order.

    An entry has none if each tunnel has the connection's status and reason.
    """
    found = fields.get("tunnels")
    if not (
        isinstance(found, list)
        and len(found) <= constants.MAX_TUNNELS
        and all(isinstance(each, dict) for each in found)
        and all(each.get("status") in _STATUSES for each in found)
    ):
        return ()
    return tuple(
        model.TunnelStatus(each["status"], read_reason(each)) for each in found
    )


def read_generation(fields: Payload) -> int | None:
    number = fields.get("generation")
    return number if type(number) is int and 0 < number < 2**31 else None


def write_reports(reports: Iterable[model.ServiceReport]) -> list[Payload]:
    """Build the `status` argument of report and of update_status."""
    return [
        {
            "id": report.id,
            "status": report.status,
            "updated_pending_status": report.ends_pending,
            "ipsec_site_connections": _connection_entries(report),
        }
        for report in reports
    ]


def _connection_entries(report: model.ServiceReport) -> dict[str, Payload]:
    statuses = dict(report.connections)
    entries: dict[str, Payload] = {}
    for id_, reason in (
        dict.fromkeys(statuses) | dict(report.reasons)
    ).items():
        # Any server leaves a pending status alone unless it is told not to.
        entry: dict[str, object] = {
            "status": statuses.get(id_, constants.DOWN),
            "updated_pending_status": id_ in statuses,
        }
        entry |= _reason_fields(reason)
        if reason and reason.tunnels:
            entry["tunnels"] = [
                {"status": each.status, **_reason_fields(each.reason)}
                for each in reason.tunnels
            ]
        if generation := report.generations.get(id_):
            entry["generation"] = generation
        entries[id_] = entry
    return entries


def _reason_fields(reason: model.Reason | None) -> dict[str, str]:
    if reason is None:
        return {}
    return {"status_reason": reason.code, "status_detail": reason.detail}
