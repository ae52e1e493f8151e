"""Reading and writing statuses, with a fixed number of statements."""

import collections
from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses
import datetime
from typing import Any
from typing import NamedTuple

import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.db import models
from neutron_vpnaas.model.reasons import Cause

_SERVICES: Any = models.VPNService.__table__
_CONNECTIONS: Any = models.IPsecSiteConnection.__table__
# The database's work on a CASE grows with the square of its branches.
_CHUNK = 1000


class Source(NamedTuple):
    """The host behind a status, and the generation that it has applied."""

    host: str | None = None
    generation: int | None = None


NO_SOURCE = Source()


@dataclasses.dataclass(frozen=True)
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

    @classmethod
    def of(cls, columns: Mapping[str, Any]) -> "State":
        return cls(
            **{name: columns[name] for name in _FIELDS if name in columns}
        )

    @property
    def source(self) -> Source:
        return Source(self.status_host, self.observed_generation)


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
    source: Source = NO_SOURCE
    # The new value of the column tunnel_statuses.
    tunnels: str | None = None

    @property
    def is_new_status(self) -> bool:
        return self.status != self.before.status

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
    alike = collections.defaultdict(list)
    for change in changes:
        code = change.reason.code if change.reason else ""
        host = change.source.host or ""
        alike[change.status, code, host, change.is_new_status].append(change)
    for (status, code, host, is_new_status), group in sorted(alike.items()):
        values: dict[str, Any] = {
            "status": status,
            "status_reason": code or None,
            "status_host": host or None,
        }
        if is_new_status:
            values["status_changed_at"] = now
        for start in range(0, len(group), _CHUNK):
            chunk = {c.before.id: c for c in group[start : start + _CHUNK]}
            details = {
                k: c.reason and c.reason.detail for k, c in chunk.items()
            }
            generations = {k: c.source.generation for k, c in chunk.items()}
            session.execute(
                sa.update(_CONNECTIONS)
                .where(_CONNECTIONS.c.id.in_(list(chunk)))
                .values(
                    **values,
                    status_detail=_by_id(details),
                    observed_generation=_by_id(generations),
                    tunnel_statuses=_by_id(
                        {k: c.tunnels for k, c in chunk.items()}
                    ),
                    was_active=_by_id(
                        {k: c.was_active for k, c in chunk.items()}
                    ),
                )
            )


def _by_id(values: Mapping[str, Any]) -> Any:
    """Give an expression that has its own value for each connection."""
    if len(set(values.values())) > 1:
        return sa.case(dict(values), value=_CONNECTIONS.c.id)
    return next(iter(values.values()))
