"""Reading and writing statuses, with a fixed number of statements."""

import collections
from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses
import datetime
import functools
import itertools
from typing import Any
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.db import _bulk
from neutron_vpnaas.db import _packed
from neutron_vpnaas.db import _statistics
from neutron_vpnaas.db import models
from neutron_vpnaas.model.reasons import Cause

_SERVICES: Any = models.VPNService.__table__
_CONNECTIONS: Any = models.IPsecSiteConnection.__table__
_ANY = sa.select(_SERVICES.c.id).join_from(_SERVICES, _CONNECTIONS).limit(1)


class Source(NamedTuple):
    """The host behind a status, and the generation that it has applied."""

    host: str | None = None
    generation: int | None = None


NO_SOURCE = Source()


# A frozen class would take several times as long to make, for each status.
@dataclasses.dataclass(unsafe_hash=True)
class State:
    """A connection's status as stored, and what a notification names it by."""

    id: str
    name: str | None
    project_id: str | None
    vpnservice_id: str
    status: str
    status_reason: str | None
    status_detail: str | None
    status_changed_at: datetime.datetime | None
    status_host: str | None = None
    observed_generation: int | None = None
    was_active: bool | None = None
    previous_psk_expires_at: datetime.datetime | None = None
    second_previous_psk_expires_at: datetime.datetime | None = None
    route_mode: str = constants.STATIC
    tunnel_statuses: str | None = None
    last_host: str | None = None
    status_changes: int | None = None
    seconds_up: int | None = None
    up_since: datetime.datetime | None = None

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "State":
        return cls(
            **{name: columns[name] for name in _FIELDS if name in columns}
        )

    @property
    def source(self) -> Source:
        return Source(self.status_host, self.observed_generation)


_FIELDS = [field.name for field in dataclasses.fields(State)]
_STATE = _packed.Columns([_CONNECTIONS.c[name] for name in _FIELDS])


@dataclasses.dataclass
class Service:
    router_id: str
    status: str
    connections: dict[str, State]


@dataclasses.dataclass(unsafe_hash=True)
class Change:
    before: State
    status: str
    reason: model.Reason | None
    source: Source = NO_SOURCE
    # The new value of the column tunnel_statuses.
    tunnels: str | None = None

    @property
    def is_new_status(self) -> bool:
        return self.status != self.before.status

    @property
    def status_changes(self) -> int:
        return (self.before.status_changes or 0) + self.is_new_status

    @property
    def previous_host(self) -> str | None:
        return self.before.status_host or self.before.last_host

    @property
    def was_active(self) -> bool:
        """Say whether only the loss of its agent has ended its ACTIVE."""
        code = self.reason and self.reason.code
        return code == Cause.NO_AGENT.code and wire.was_up(vars(self.before))

    @property
    def is_visible(self) -> bool:
        """Say whether the status or its reason changes."""
        before, reason = self.before, self.reason
        return (
            self.is_new_status
            or before.status_reason != (reason and reason.code)
            or before.status_detail != (reason and reason.detail)
        )


def read(session: Session, among: Any) -> dict[str, Service]:
    """Give the matching connections, by the id of their service."""
    found: dict[str, Service] = {}
    query = _query(session.get_bind().dialect).where(among)
    rows: Any = session.connection().execute(query).all()
    states = itertools.starmap(State, _STATE.unpack(row[2] for row in rows))
    for (router_id, status, _), state in zip(rows, states, strict=True):
        if state.vpnservice_id not in found:
            found[state.vpnservice_id] = Service(router_id, status, {})
        found[state.vpnservice_id].connections[state.id] = state
    return found


@functools.cache
def _query(dialect: sa.Dialect) -> sa.Select[Any]:
    return sa.select(
        _SERVICES.c.router_id, _SERVICES.c.status, _STATE.column(dialect)
    ).join_from(_SERVICES, _CONNECTIONS)


def with_other_active(
    session: Session, found: Mapping[str, Service]
) -> set[str]:
    """Name those services that have an ACTIVE connection besides these."""
    if not found:
        return set()
    active = session.execute(
        sa.select(_CONNECTIONS.c.vpnservice_id, _CONNECTIONS.c.id).where(
            _CONNECTIONS.c.vpnservice_id.in_(list(found)),
            _CONNECTIONS.c.status == constants.ACTIVE,
        )
    )
    return {
        service_id
        for service_id, id_ in active
        if id_ not in found[service_id].connections
    }


def has_any_from(session: Session, host: str, among: Any) -> bool:
    """Say whether the host stands behind a matching connection's status."""
    query = _ANY.where(_CONNECTIONS.c.status_host == host, among)
    return session.connection().scalar(query) is not None


def has_active_responder(session: Session, router_id: str) -> bool:
    """Say whether a response-only connection of the router is ACTIVE."""
    query = (
        sa.select(_CONNECTIONS.c.id)
        .join_from(_SERVICES, _CONNECTIONS)
        .where(
            _SERVICES.c.router_id == router_id,
            _CONNECTIONS.c.status == constants.ACTIVE,
            _CONNECTIONS.c.initiator == "response-only",
        )
    )
    return session.scalar(query.limit(1)) is not None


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
    # The rows of one statement must name the same columns.
    groups = collections.defaultdict[bool, dict[str, Any]](dict)
    for change in changes:
        groups[change.is_new_status][change.before.id] = _columns(change, now)
    for _, rows in sorted(groups.items()):
        _bulk.update(session, _CONNECTIONS, rows)


def _columns(change: Change, now: datetime.datetime) -> dict[str, Any]:
    values: dict[str, Any] = {
        "status": change.status,
        "status_reason": change.reason and change.reason.code,
        "status_host": change.source.host or None,
        "status_detail": change.reason and change.reason.detail,
        "observed_generation": change.source.generation,
        "tunnel_statuses": change.tunnels,
        "was_active": change.was_active,
        "last_host": change.source.host or change.previous_host,
    }
    if change.is_new_status:
        # Two reports that cross write the same sums, and so count once.
        values |= {
            "status_changed_at": now,
            "status_changes": change.status_changes,
            "seconds_up": _statistics.seconds_up(vars(change.before), now),
            "up_since": now if change.status == constants.ACTIVE else None,
        }
    return values
