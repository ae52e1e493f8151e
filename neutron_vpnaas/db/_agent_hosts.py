"""What each host can run, and when it was last heard from."""

from collections.abc import Collection
import dataclasses
import datetime
import json

from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _upsert
from neutron_vpnaas.db import models

_Host = models.VPNAgentHost


@dataclasses.dataclass(frozen=True)
class Contact:
    heard_at: datetime.datetime
    # This is None for an agent of an earlier release.
    resync_interval: int | None
    disputed_at: datetime.datetime | None
    disputed_routers: Collection[str]


def note_fetch(
    session: Session,
    host: str,
    capabilities: Collection[str] | None,
    resync_interval: int | None,
) -> None:
    """An agent of an earlier release gives None for both."""
    now = timeutils.utcnow().replace(microsecond=0)
    is_old = capabilities is None
    values = {
        "heard_at": now,
        "capabilities": None
        if is_old
        else json.dumps(sorted(capabilities or ())),
        "resync_interval": resync_interval,
        "reports_since": None if is_old else now,
        "disputed_at": None,
        "disputed_routers": None,
    }
    since = None if is_old else sa.func.coalesce(_Host.reports_since, now)
    _upsert.upsert(
        session,
        _Host,
        values | {"host": host},
        values | {"reports_since": since},
    )


def note_dispute(session: Session, host: str, router_id: str) -> None:
    """Note that another host denies this host's ACTIVE for the router."""
    row = session.get(_Host, host, with_for_update=True)
    if row is None:
        return
    routers = {router_id, *json.loads(row.disputed_routers or "[]")}
    row.disputed_routers = json.dumps(sorted(routers))
    if row.disputed_at is None:
        row.disputed_at = timeutils.utcnow().replace(microsecond=0)
    session.flush()


def contacts(session: Session) -> dict[str, Contact]:
    return {
        row.host: Contact(
            row.heard_at,
            row.resync_interval,
            row.disputed_at,
            json.loads(row.disputed_routers or "[]"),
        )
        for row in session.execute(sa.select(_Host.__table__))
    }


def capabilities(
    session: Session, hosts: Collection[str]
) -> dict[str, frozenset[str]]:
    """A host that has never named its capabilities has none."""
    rows = session.execute(
        sa.select(_Host.host, _Host.capabilities).where(_Host.host.in_(hosts))
    )
    known = {host: frozenset(json.loads(text or "[]")) for host, text in rows}
    return {host: known.get(host, frozenset()) for host in hosts}


def reporting_since(moment: datetime.datetime) -> sa.Select[str]:
    """Select the hosts that have used RPC 1.3 ever since that moment."""
    return sa.select(_Host.host).where(_Host.reports_since <= moment)
