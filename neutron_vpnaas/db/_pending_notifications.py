"""The notifications that are still to be sent, in batches.

Only the oldest batch can be claimed, and by one server at a time. That keeps
the notifications in order.
"""

from collections.abc import Sequence
import dataclasses
import datetime
import json
from typing import Any

from oslo_utils import timeutils
from oslo_utils import uuidutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import models

# A sender that is killed repeats at most this many.
_BATCH = 100
_LEASE = datetime.timedelta(seconds=20)

_Pending = models.VPNPendingNotifications


@dataclasses.dataclass(frozen=True)
class Claim:
    id: int
    token: str
    entries: list[Any]
    # It leaves room for servers whose clocks differ.
    send_until: datetime.datetime


def add(session: Session, entries: Sequence[Any]) -> None:
    """Call this with the rows locked that the entries are about.

    A later change of such a row then gets a higher id.
    """
    rows = [
        {"entries": _text(entries[start : start + _BATCH])}
        for start in range(0, len(entries), _BATCH)
    ]
    if rows:
        session.execute(sa.insert(_Pending).values(rows))


def claim(session: Session) -> Claim | None:
    """Take the oldest batch, unless another server is sending it."""
    now = timeutils.utcnow().replace(microsecond=0)
    query = sa.select(_Pending.__table__).order_by(_Pending.id).limit(1)
    row = session.execute(query).first()
    if row is None or (row.claimed_at and row.claimed_at > now - _LEASE):
        return None
    token = uuidutils.generate_uuid()
    result: Any = session.execute(
        sa.update(_Pending)
        .filter_by(id=row.id, claimed_by=row.claimed_by)
        .values(claimed_at=now, claimed_by=token)
    )
    if not result.rowcount:
        return None
    return Claim(row.id, token, json.loads(row.entries), now + _LEASE / 2)


def release(session: Session, claimed: Claim, sent: int) -> None:
    """Forget the first `sent` entries, unless the claim has been lost."""
    statement: Any = sa.delete(_Pending)
    if rest := claimed.entries[sent:]:
        # A new token fails the claim of a server that read the old entries.
        statement = sa.update(_Pending).values(
            entries=_text(rest),
            claimed_at=None,
            claimed_by=uuidutils.generate_uuid(),
        )
    session.execute(
        statement.filter_by(id=claimed.id, claimed_by=claimed.token)
    )


def _text(entries: Sequence[Any]) -> str:
    return json.dumps(entries, separators=(",", ":"))
