"""Each connection's traffic and uptime, which only grow.

An agent reports running totals within an epoch. Only their growth is added,
so a report that comes twice or late counts nothing twice.
"""

import collections
from collections.abc import Mapping
from collections.abc import Sequence
import datetime
from typing import Any
from typing import NamedTuple

from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import _upsert
from neutron_vpnaas.db import models

COUNTERS = ("bytes_in", "bytes_out", "packets_in", "packets_out")
MOST = 2**63 - 1
_EPOCHS = 16
_UPTIME = ("status", "status_changed_at", "seconds_up", "up_since")

_Connection = models.IPsecSiteConnection
_Service = models.VPNService
_Traffic = models.VPNConnectionTraffic


class Reading(NamedTuple):
    epoch: str
    # These are in the order of COUNTERS.
    totals: Sequence[int]


def add(session: Session, readings: Mapping[str, Reading]) -> None:
    """Take readings by connection id, and skip the deleted connections."""
    now = timeutils.utcnow().replace(microsecond=0)
    ids = session.scalars(
        sa.select(_Connection.id).where(_Connection.id.in_(list(readings)))
    ).all()
    query = (
        sa.select(_Traffic.__table__)
        .where(_Traffic.connection_id.in_(ids))
        .with_for_update()
    )
    stored = {
        row["connection_id"]: dict(row)
        for row in session.execute(query).mappings()
    }
    new: list[dict[str, Any]] = []
    changed: list[dict[str, Any]] = []
    for id_ in sorted(readings.keys() & ids):
        row = grown(stored.get(id_, {}), readings[id_])
        row |= {"connection_id": id_, "updated_at": now}
        (changed if id_ in stored else new).append(row)
    # If another report has come first, this fails and is tried again.
    if new:
        session.execute(sa.insert(_Traffic), new)
    if changed:
        _upsert.upsert(session, _Traffic, changed)


def grown(stored: Mapping[str, Any], reading: Reading) -> dict[str, Any]:
    """Give a connection's counters and epochs after a reading."""
    epochs = dict(stored.get("epochs") or {})
    before = epochs.pop(reading.epoch, [0] * len(COUNTERS))
    after = epochs[reading.epoch] = list(map(max, before, reading.totals))
    return {
        name: min(stored.get(name, 0) + new - old, MOST)
        for name, old, new in zip(COUNTERS, before, after, strict=True)
    } | {"epochs": dict(list(epochs.items())[-_EPOCHS:])}


def page(
    session: Session, among: sa.ColumnElement[bool], limit: int
) -> Sequence[sa.RowMapping]:
    """Read the first matching connections by id, with one statement."""
    own = (
        *("id", "name", "project_id", "vpnservice_id"),
        *("peer_address", "status_changes", *_UPTIME),
    )
    query = (
        sa.select(
            *(getattr(_Connection, name) for name in own),
            *(_Service.router_id, _Service.external_v4_ip),
            *(_Service.external_v6_ip, _Traffic.updated_at),
            *(getattr(_Traffic, name) for name in COUNTERS),
        )
        .join_from(_Connection, _Service)
        .outerjoin(_Traffic, _Traffic.connection_id == _Connection.id)
        .where(among)
        .order_by(_Connection.id)
        .limit(limit)
    )
    return session.execute(query).mappings().all()


def seconds_up(row: Mapping[Any, Any], now: datetime.datetime) -> int:
    # A server of an earlier release ends an ACTIVE and leaves up_since.
    is_up = row["status"] == constants.ACTIVE
    since, end = row["up_since"], now if is_up else row["status_changed_at"]
    current = (end - since).total_seconds() if since and end else 0
    return int((row["seconds_up"] or 0) + max(current, 0))


def follow_statuses(session: Session) -> None:
    """Start or stop the uptime where an earlier release set the status."""
    now = timeutils.utcnow().replace(microsecond=0)
    is_up = _Connection.status == constants.ACTIVE
    is_stale = is_up == _Connection.up_since.is_(None)
    columns = (getattr(_Connection, name) for name in ("id", *_UPTIME))
    rows = session.execute(sa.select(*columns).where(is_stale)).mappings()
    ids = collections.defaultdict(list)
    for row in rows.all():
        ids[seconds_up(row, now)].append(row["id"])
    for total in sorted(ids):
        session.execute(
            sa.update(_Connection)
            .where(_Connection.id.in_(ids[total]), is_stale)
            .values(seconds_up=total, up_since=sa.case((is_up, now))),
            execution_options={"synchronize_session": False},
        )


def forget(session: Session, connection_id: str) -> None:
    session.execute(sa.delete(_Traffic).filter_by(connection_id=connection_id))


def left_over(session: Session) -> Sequence[str]:
    """Name the deleted connections that still have a row."""
    exists = sa.exists().where(_Connection.id == _Traffic.connection_id)
    query = sa.select(_Traffic.connection_id).where(~exists)
    return session.scalars(query).all()
