"""Following connections until they reach a status.

An upstream cloud gives a status, but no reason and no generation.
"""

from collections.abc import Sequence
import time
from typing import TextIO

from osc_lib import exceptions

from neutron_vpnaas_client import _rest

FIELDS = (
    *("id", "name", "status", "status_reason", "status_changed_at"),
    *("status_detail", "generation", "observed_generation"),
)
_POLL_INTERVAL = 0.5


def follow(
    cloud: _rest.Client,
    names: Sequence[str],
    screen: TextIO,
    timeout: float,
    status: str = "ACTIVE",
    needs_whole: bool = False,
) -> list[_rest.Resource]:
    """Print each change. After the timeout, fail with the reasons."""
    started = time.monotonic()
    told: dict[str, str] = {}
    while True:
        rows = [cloud.connection(name, FIELDS) for name in names]
        names = [row["id"] for row in rows]
        waited = time.monotonic() - started
        for row in rows:
            if told.get(row["id"]) != (state := _state(row)):
                print(f"{waited:4.0f} s  {state}", file=screen)
                told[row["id"]] = state
        late = [
            row
            for row in rows
            if row["status"] != status
            or applied(row) is False
            or (needs_whole and row.get("status_reason"))
        ]
        if not late:
            return rows
        if not waited < timeout:
            raise exceptions.CommandError(
                "\n".join(
                    f"After {waited:.0f} s, {_state(row)}. "
                    f"{row.get('status_detail') or ''}".strip()
                    for row in late
                )
            )
        time.sleep(_POLL_INTERVAL)


def applied(row: _rest.Resource) -> bool | None:
    """Give None if the server or the agent cannot say."""
    if (observed := row.get("observed_generation")) is None:
        return None
    return bool(observed >= row["generation"])


def _state(row: _rest.Resource) -> str:
    reason = f" ({code})" if (code := row.get("status_reason")) else ""
    edit = ", before its last edit" if applied(row) is False else ""
    return f"{row['name'] or row['id']} is {row['status']}{reason}{edit}"
