"""The statuses that the API derives from the stored ones."""

from neutron_vpnaas import constants
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models
from neutron_vpnaas.model.reasons import Cause

_EXPLAINED = 3
_WHILE_ACTIVE = (
    Cause.PARTIAL.code,
    Cause.PENDING.code,
    Cause.TUNNEL_DOWN.code,
)
_WITH_ANY_STATUS = (
    Cause.SECOND_IKE_SA.code,
    Cause.SAME_SUBNETS.code,
    Cause.BGP_PREFIX_LIMIT.code,
    Cause.SECRET_LOST.code,
)


def of_service(service: models.VPNService) -> str:
    """Give its status_detail, which is all that the stock CLI shows."""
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


def of_tunnels(row: models.IPsecSiteConnection) -> list[dict[str, str | None]]:
    """Give each tunnel's status, which is the connection's unless stored."""
    code, detail = reason(row)
    own = {
        "status": row.status,
        "status_reason": code,
        "status_detail": detail,
    }
    stored = _tunnels.read_statuses(row.tunnel_statuses)
    count = 2 if row.second_peer_address else 1
    is_current = len(stored) == count and code == row.status_reason
    return stored if is_current else [own] * count
