"""How the key that a rotation replaces is stored.

Earlier releases change `psk` and know nothing of the previous key. So that key
counts only while a digest shows that the new one is still in place.
"""

from collections.abc import Mapping
import datetime
import hashlib
from typing import Any

from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import models

_Connection = models.IPsecSiteConnection
Row = Mapping[str, Any] | _Connection

NONE = dict.fromkeys(
    ("previous_psk", "previous_psk_expires_at", "rotation_digest")
)


def columns(row: Row, new_key: str, grace_period: int) -> dict[str, Any]:
    """Give what a rotation sets. A key that never worked is not kept."""
    previous = row["previous_psk"] if expiry(row) else row["psk"]
    if not grace_period or previous == new_key:
        return {"psk": new_key, **NONE}
    now = timeutils.utcnow().replace(microsecond=0)
    return {
        "psk": new_key,
        "previous_psk": previous,
        "previous_psk_expires_at": now
        + datetime.timedelta(seconds=grace_period),
        "rotation_digest": _digest(row["id"], new_key),
    }


def expiry(row: Row) -> datetime.datetime | None:
    """Say until when the previous key works, if it does."""
    moment: datetime.datetime | None = row["previous_psk_expires_at"]
    if not moment or moment <= timeutils.utcnow():
        return None
    is_intact = row["rotation_digest"] == _digest(row["id"], row["psk"])
    return moment if is_intact else None


def forget(session: Session, generations: Mapping[str, int]) -> None:
    """Take the connections' ids, and spare those that were edited since."""
    for id_, generation in sorted(generations.items()):
        session.execute(
            sa.update(_Connection)
            .filter_by(id=id_, generation=generation)
            .values(NONE)
        )


def forget_expired(session: Session) -> None:
    is_over = _Connection.previous_psk_expires_at <= timeutils.utcnow()
    # Reading first keeps the update from locking every row.
    if ids := session.scalars(sa.select(_Connection.id).where(is_over)).all():
        session.execute(
            sa.update(_Connection)
            .where(_Connection.id.in_(ids), is_over)
            .values(NONE)
        )


def _digest(connection_id: str, key: str) -> str:
    return hashlib.sha256(f"{connection_id} {key}".encode()).hexdigest()
