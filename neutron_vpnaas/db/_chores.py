"""Letting one of several servers run a periodic job."""

import datetime
from typing import Any

from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _upsert
from neutron_vpnaas.db import models

_Chore = models.VPNChore


def claim(session: Session, name: str, interval: int) -> bool:
    """Say whether the job is due. Time is cut into periods of this length."""
    now = timeutils.utcnow().replace(microsecond=0)
    elapsed = (now - datetime.datetime.min).total_seconds() % interval
    start = now - datetime.timedelta(seconds=elapsed)
    ran_at = session.scalar(sa.select(_Chore.ran_at).filter_by(name=name))
    if ran_at and ran_at >= start:
        return False
    _upsert.upsert(session, _Chore, {"name": name}, {"name": name})
    result: Any = session.execute(
        sa.update(_Chore)
        .filter_by(name=name)
        .where(_Chore.ran_at.is_(None) | (_Chore.ran_at < start))
        .values(ran_at=now)
    )
    return bool(result.rowcount)
