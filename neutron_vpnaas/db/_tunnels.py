"""How a connection's tunnels are stored.

The first is in upstream's columns. The second is in columns of the same names
with a prefix. A policy-based connection has only the first.
"""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import json
from typing import Any

from neutron_vpnaas import constants
from neutron_vpnaas import model

Row = Mapping[str, Any]
Tunnel = dict[str, Any]

PREFIXES = ("", "second_")
INSIDE = ("local_inside_address", "peer_inside_address")
# The fields that a request sets.
FIELDS = ("peer_address", "peer_id", "psk", *INSIDE)
ROTATION = ("previous_psk", "previous_psk_expires_at", "rotation_digest")
_COLUMNS = (*FIELDS, *ROTATION)


def is_route_based(row: Row) -> bool:
    return row["route_mode"] in (constants.ROUTED, constants.BGP)


def count(row: Row) -> int:
    return 2 if row.get("second_peer_address") else 1


def of(row: Row) -> list[Tunnel]:
    """Give each tunnel's columns without the prefix, with the row's id."""
    return [
        {name: row.get(prefix + name) for name in _COLUMNS}
        | {"id": row.get("id")}
        for prefix in PREFIXES[: count(row)]
    ]


def columns(tunnels: Sequence[Row]) -> dict[str, Any]:
    """Give the columns that store these tunnels, and no other."""
    return {
        prefix + name: tunnel.get(name)
        for prefix, tunnel in zip(PREFIXES, [*tunnels, {}], strict=False)
        for name in _COLUMNS
    }


def prefixed(number: int, values: Row) -> dict[str, Any]:
    """Name the values as the columns of a tunnel, which count from 1."""
    return {PREFIXES[number - 1] + name: values[name] for name in values}


def status_fields(status: model.TunnelStatus) -> dict[str, str | None]:
    reason = status.reason
    return {
        "status": status.status,
        "status_reason": reason.code if reason else None,
        "status_detail": reason.detail if reason else None,
    }


def write_statuses(statuses: Iterable[Row]) -> str | None:
    listed = list(statuses)
    return json.dumps(listed) if listed else None


def read_statuses(text: str | None) -> list[dict[str, str | None]]:
    return list(json.loads(text or "[]"))
