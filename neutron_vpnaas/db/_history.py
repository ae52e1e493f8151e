"""What has happened to each connection lately."""

from collections.abc import Sequence
import dataclasses
import datetime
import hashlib
import secrets
import time

from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _bulk
from neutron_vpnaas.db import models

MOST_ENTRIES = 200
_KEPT = datetime.timedelta(days=30)

_History = models.VPNConnectionHistory


@dataclasses.dataclass
class Event:
    connection_id: str
    # This is created, edit, status or move.
    kind: str
    detail: str | None = None
    generation: int | None = None
    status: str | None = None
    status_reason: str | None = None
    host: str | None = None
    # The events of a connection that have the same value here make one entry.
    folds_by: tuple[object, ...] | None = None


def add(session: Session, events: Sequence[Event]) -> None:
    now = timeutils.utcnow().replace(microsecond=0)
    rows = []
    # This and its position make an event's key unique.
    batch = secrets.token_hex(8)
    shared = {"first_at": now, "last_at": now, "times": 1}
    for position, event in enumerate(events, time.time_ns() // 1000):
        row = vars(event) | shared
        row["position"] = position
        if folds_by := row.pop("folds_by"):
            digest = hashlib.sha256(repr(folds_by).encode())
            row["entry_key"] = digest.hexdigest()[:32]
        else:
            row["entry_key"] = f"{batch}{position:016x}"
        rows.append(row)
    renewed = "last_at", "position", "detail"
    _bulk.insert_or_count(session, _History.__table__, rows, "times", renewed)


def read(session: Session, connection_id: str) -> list[_History]:
    """Give the entries that pruning would leave, the oldest first."""
    newest = session.scalars(
        sa.select(_History)
        .filter_by(connection_id=connection_id)
        .where(_History.last_at > timeutils.utcnow() - _KEPT)
        .order_by(_History.position.desc())
        .limit(MOST_ENTRIES)
    )
    return list(newest)[::-1]


def forget(session: Session, connection_id: str) -> None:
    session.execute(sa.delete(_History).filter_by(connection_id=connection_id))


def overgrown(session: Session) -> set[str]:
    """Name the connections that have entries to prune."""
    ids = sa.select(_History.connection_id).group_by(_History.connection_id)
    return {
        *session.scalars(ids.having(sa.func.count() > MOST_ENTRIES)),
        *session.scalars(
            ids.where(_History.last_at <= timeutils.utcnow() - _KEPT)
        ),
    }


def prune(session: Session, connection_id: str) -> None:
    kept = read(session, connection_id)
    is_old = _History.last_at <= timeutils.utcnow() - _KEPT
    session.execute(
        sa.delete(_History)
        .filter_by(connection_id=connection_id)
        .where(
            is_old | (_History.position < (kept[0].position if kept else 0))
        ),
        execution_options={"synchronize_session": False},
    )
