"""The status_detail of a service, which is all that the stock CLI shows."""

from neutron_vpnaas import constants
from neutron_vpnaas.db import models
from neutron_vpnaas.model.reasons import Cause

_EXPLAINED = 3
_WHILE_ACTIVE = (Cause.PARTIAL.code, Cause.PENDING.code)
_WITH_ANY_STATUS = (Cause.SECOND_IKE_SA.code, Cause.SAME_SUBNETS.code)


def of_service(service: models.VPNService) -> str:
    rows = service.connections
    if not rows:
        return (
            "It has no connections, so nothing runs and it stays pending. "
            "Create an IPsec site connection."
        )
    active = sum(row.status == constants.ACTIVE for row in rows)
    troubled = [
        row
        for row in rows
        # An admin may have put another project's connection here.
        if row.project_id == service.project_id
        and (row.status != constants.ACTIVE or reason(row)[0])
    ]
    parts = [f"Connections up: {active} of {len(rows)}."]
    for row in troubled[:_EXPLAINED]:
        code, detail = reason(row)
        why = f" ({code}): {detail}" if code else "."
        parts.append(f"{row.name or row.id} is {row.status}{why}")
    if len(troubled) > _EXPLAINED:
        parts.append(f"{len(troubled) - _EXPLAINED} more need attention.")
    return " ".join(parts)


def reason(row: models.IPsecSiteConnection) -> tuple[str | None, str | None]:
    # A server of release 29.0.0 changes the status, and leaves the reason.
    is_up = row.status == constants.ACTIVE
    fits = is_up == (row.status_reason in _WHILE_ACTIVE)
    if not (fits or row.status_reason in _WITH_ANY_STATUS):
        return None, None
    return row.status_reason, row.status_detail
