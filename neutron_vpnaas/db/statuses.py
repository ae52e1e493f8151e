"""Reading and writing statuses, with a fixed number of statements."""

import collections
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import datetime
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import model
from neutron_vpnaas.db import models

_SERVICES: Any = models.VPNService.__table__
_CONNECTIONS: Any = models.IPsecSiteConnection.__table__
# Bounds the database's work on a CASE, which grows with its square.
_CHUNK = 1000


@dataclasses.dataclass(frozen=True)
class State:
    """A connection's status as stored, and all that a notification tells."""

    id: str
    name: str | None
    project_id: str | None
    vpnservice_id: str
    status: str
    status_reason: str | None
    status_detail: str | None
    status_changed_at: datetime.datetime | None

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "State":
        return cls(*(columns[name] for name in _FIELDS))


_FIELDS = [field.name for field in dataclasses.fields(State)]


@dataclasses.dataclass(frozen=True)
class Service:
    router_id: str
    status: str
    connections: dict[str, State]


@dataclasses.dataclass(frozen=True)
class Change:
    before: State
    status: str
    reason: model.Reason | None

    @property
    def is_new_status(self) -> bool:
        return self.status != self.before.status


def read(session: Session, among: Any) -> dict[str, Service]:
    """Give the matching connections, by the id of their service."""
    found: dict[str, Service] = {}
    for router_id, status, *columns in session.execute(
        sa.select(
            _SERVICES.c.router_id,
            _SERVICES.c.status,
            *(_CONNECTIONS.c[name] for name in _FIELDS),
        )
        .join_from(_SERVICES, _CONNECTIONS)
        .where(among)
    ):
        state = State(*columns)
        if state.vpnservice_id not in found:
            found[state.vpnservice_id] = Service(router_id, status, {})
        found[state.vpnservice_id].connections[state.id] = state
    return found


def write_services(session: Session, statuses: Mapping[str, str]) -> None:
    # A report may cross with the deletion of the last connection.
    in_use = sa.exists().where(_CONNECTIONS.c.vpnservice_id == _SERVICES.c.id)
    for status in sorted(set(statuses.values())):
        ids = [key for key, value in statuses.items() if value == status]
        session.execute(
            sa.update(_SERVICES)
            .where(_SERVICES.c.id.in_(ids), in_use)
            .values(status=status)
        )


def write_connections(
    session: Session, changes: Iterable[Change], now: datetime.datetime
) -> None:
    alike = collections.defaultdict(list)
    for change in changes:
        code = change.reason.code if change.reason else ""
        alike[change.status, code, change.is_new_status].append(change)
    for (status, code, is_new_status), group in sorted(alike.items()):
        values = {"status": status, "status_reason": code or None}
        moment = {"status_changed_at": now} if is_new_status else {}
        for start in range(0, len(group), _CHUNK):
            chunk = group[start : start + _CHUNK]
            session.execute(
                sa.update(_CONNECTIONS)
                .where(_CONNECTIONS.c.id.in_([c.before.id for c in chunk]))
                .values(**values, **moment, status_detail=_details(chunk))
            )


def _details(changes: Sequence[Change]) -> Any:
    by_id = {c.before.id: c.reason.detail for c in changes if c.reason}
    if len(set(by_id.values())) > 1:
        return sa.case(by_id, value=_CONNECTIONS.c.id)
    return next(iter(by_id.values()), None)
