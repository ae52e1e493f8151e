"""How the key that a rotation replaces is stored.

Earlier releases change `psk` and know nothing of the previous key. So that key
counts only while a digest shows that the new one is still in place.

A row here is a connection, or one of its tunnels as `_tunnels.of` gives it.
"""

from collections.abc import Iterable
from collections.abc import Mapping
import datetime
import hashlib
from typing import Any

from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models

_Connection = models.IPsecSiteConnection
Row = Mapping[str, Any]

NONE = dict.fromkeys(_tunnels.ROTATION)
_ERASED = NONE | {"encrypted_previous_psk": None}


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
        "rotation_digest": digest(row["id"], new_key),
    }


def expiry(row: Row) -> datetime.datetime | None:
    """Say until when the previous key works, if it does."""
    moment: datetime.datetime | None = row["previous_psk_expires_at"]
    if not moment or moment <= timeutils.utcnow():
        return None
    is_intact = row["rotation_digest"] == digest(row["id"], row["psk"])
    return moment if is_intact else None


def forget(session: Session, finished: Iterable[tuple[str, int, int]]) -> None:
    """Erase the previous keys of finished rotations.

    Each is a connection's id, its generation and a tunnel's number. A
    connection that has been edited since keeps its key.
    """
    for id_, generation, tunnel in sorted(finished):
        session.execute(
            sa.update(_Connection)
            .filter_by(id=id_, generation=generation)
            .values(_tunnels.prefixed(tunnel, _ERASED))
        )


def forget_expired(session: Session) -> None:
    for tunnel, prefix in enumerate(_tunnels.PREFIXES, 1):
        expires_at = getattr(_Connection, f"{prefix}previous_psk_expires_at")
        is_over = expires_at <= timeutils.utcnow()
        # Reading first keeps the update from locking every row.
        query = sa.select(_Connection.id).where(is_over)
        if ids := session.scalars(query).all():
            session.execute(
                sa.update(_Connection)
                .where(_Connection.id.in_(ids), is_over)
                .values(_tunnels.prefixed(tunnel, _ERASED))
            )


def digest(connection_id: object, key: object) -> str:
    return hashlib.sha256(f"{connection_id} {key}".encode()).hexdigest()
