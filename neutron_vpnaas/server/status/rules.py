"""Deciding which statuses to store. Nothing here does I/O."""

from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping
import dataclasses
import reprlib
import types
from typing import Any

from oslo_log import log

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import statuses
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.server.desired import replies

LOG = log.getLogger(__name__)

_REPORTABLE = (constants.ACTIVE, constants.DOWN, constants.ERROR)


@dataclasses.dataclass
class Changes:
    """What differs from the stored values, by id."""

    services: dict[str, str] = dataclasses.field(default_factory=dict)
    connections: dict[str, statuses.Change] = dataclasses.field(
        default_factory=dict
    )

    def set_connection(
        self,
        before: statuses.State,
        status: str,
        reason: model.Reason | None,
        source: statuses.Source = statuses.NO_SOURCE,
        tunnels: str | None = None,
    ) -> None:
        change = statuses.Change(before, status, reason, source, tunnels)
        if (
            change.is_visible
            or source != before.source
            or tunnels != before.tunnel_statuses
        ):
            self.connections[before.id] = change

    def set_source(
        self, before: statuses.State, source: statuses.Source
    ) -> None:
        """Leave the status and its reason as they are."""
        if source != before.source:
            reason = wire.read_reason(vars(before))
            self.set_connection(
                before, before.status, reason, source, before.tunnel_statuses
            )


def by_service(report: object) -> Mapping[str, Mapping[str, Any]]:
    """Give the entries of an agent's report that name a service."""
    entries = report if isinstance(report, list) else []
    found = {
        entry["id"]: entry
        for entry in entries
        if isinstance(entry, dict)
        and isinstance(entry.get("id"), str)
        and entry["id"].isascii()
    }
    # Neutron's retries make a deep copy of each argument that is a dict.
    return types.MappingProxyType(found)


def contradicted_hosts(
    report: Mapping[str, Mapping[str, Any]],
    stored: Mapping[str, statuses.Service],
    host: str,
) -> set[tuple[str, str]]:
    """Name each router and other host whose ACTIVE the report contradicts."""
    found = set()
    for service_id in report.keys() & stored.keys():
        entry, service = report[service_id], stored[service_id]
        reported = _connection_entries(entry)
        for id_, state in service.connections.items():
            # A connection that the report omits has its service's status.
            is_denied = _status(reported.get(id_, entry)) != constants.ACTIVE
            is_active = state.status == constants.ACTIVE
            other = state.status_host
            if is_active and is_denied and other and other != host:
                found.add((service.router_id, other))
    return found


def after_report(
    report: Mapping[str, Mapping[str, Any]],
    stored: Mapping[str, statuses.Service],
    host: str | None = None,
    upheld: Collection[tuple[str, str]] = (),
) -> Changes:
    """Decide what to take from a report.

    `host` is None for an agent of an earlier release. `upheld` lists each
    (router, host) that reported ACTIVE and still has the router. This report
    cannot override those. Ids that are not stored were deleted meanwhile, and
    are skipped.
    """
    changes = Changes()
    for service_id in report.keys() & stored.keys():
        entry, current = report[service_id], stored[service_id]
        up_elsewhere = _up_elsewhere(current, upheld) if upheld else ()
        status = _accepted(service_id, entry, current.status)
        is_taken = status == constants.ACTIVE or not up_elsewhere
        if status and is_taken and status != current.status:
            changes.services[service_id] = status
        reported = _connection_entries(entry)
        for id_ in reported.keys() & current.connections.keys():
            before, fields = current.connections[id_], reported[id_]
            status = _accepted(id_, fields, before.status)
            if status and (
                status == constants.ACTIVE or id_ not in up_elsewhere
            ):
                reason = wire.read_reason(fields)
                source = _source(host, fields, before)
                tunnels = _of_tunnels(fields) if "tunnels" in fields else None
                changes.set_connection(before, status, reason, source, tunnels)
    return changes


def _up_elsewhere(
    service: statuses.Service, upheld: Collection[tuple[str, str]]
) -> set[str]:
    return {
        id_
        for id_, state in service.connections.items()
        if state.status == constants.ACTIVE
        and (service.router_id, state.status_host) in upheld
    }


def _of_tunnels(fields: Mapping[str, Any]) -> str | None:
    found = map(_tunnels.status_fields, wire.read_tunnels(fields))
    return _tunnels.write_statuses(found)


def finished_rotations(
    report: Mapping[str, Mapping[str, Any]],
    stored: Mapping[str, statuses.Service],
) -> Iterator[tuple[str, tuple[str, int, int]]]:
    """Name the tunnels that their new key carries.

    Each comes as its router, and its connection's id, the generation and its
    own number.
    """
    for service_id in report.keys() & stored.keys():
        service = stored[service_id]
        for id_, fields in _connection_entries(report[service_id]).items():
            state = service.connections.get(id_)
            if not (state and _status(fields) == constants.ACTIVE):
                continue
            generation = wire.read_generation(fields)
            expiries = (
                state.previous_psk_expires_at,
                state.second_previous_psk_expires_at,
            )
            for number, expiry in enumerate(expiries, 1):
                if expiry and generation and _is_done(state, fields, number):
                    yield service.router_id, (id_, generation, number)


def _is_done(
    state: statuses.State, fields: Mapping[str, Any], tunnel: int
) -> bool:
    """An agent reports CHANGE_PENDING while it needs the previous key."""
    code = fields.get("status_reason")
    if state.route_mode == constants.STATIC:
        return bool(code != Cause.PENDING.code)
    # A tunnel has one reason, and that of its BGP session may hide the other.
    own = wire.read_tunnels(fields)[tunnel - 1 : tunnel]
    return not code or own == (model.TunnelStatus(constants.ACTIVE, None),)


def _connection_entries(entry: Mapping[str, Any]) -> Mapping[str, Any]:
    reported = entry.get("ipsec_site_connections")
    return reported if isinstance(reported, dict) else {}


def _status(entry: object) -> object:
    return entry.get("status") if isinstance(entry, dict) else None


def _source(
    host: str | None, fields: Mapping[str, Any], before: statuses.State
) -> statuses.Source:
    if host is None:
        return statuses.NO_SOURCE
    # A failed pass names no generation, as it may have applied none.
    generation = wire.read_generation(fields) or before.observed_generation
    if generation is None and fields["status"] == constants.ACTIVE:
        # Null would tell clients that this agent is too old to say.
        generation = 0
    return statuses.Source(host, generation)


def _accepted(key: str, entry: object, current: str) -> str | None:
    """Give the status to hold from now on; None if the entry is junk."""
    fields = entry if isinstance(entry, dict) else {}
    status = fields.get("status")
    if status not in _REPORTABLE:
        LOG.warning("Ignoring status %s for %s", reprlib.repr(status), key)
        return None
    if current.startswith("PENDING_") and not fields.get(
        "updated_pending_status"
    ):
        return current
    return str(status)


def after_reply(reply: replies.Reply, host: str | None = None) -> Changes:
    """Mark what the reply to a host leaves out, as it will not report on it.

    A connection that another host reports on is left to that host's fetch.
    """
    changes = Changes()
    sent = {service["id"] for service in reply.services}
    for stored, why in reply.broken:
        service, before = stored.service, statuses.State.of(stored.connection)
        if host and before.status_host not in (None, host):
            continue
        is_lost = why == replies.SECRET_LOST
        cause = Cause.SECRET_LOST if is_lost else Cause.UNSUPPORTED
        reason = cause.explain(more=why)
        changes.set_connection(before, constants.ERROR, reason)
        if service["id"] not in sent and service["status"] == constants.ACTIVE:
            changes.services[service["id"]] = constants.DOWN
    return changes


def without_source(stored: Mapping[str, statuses.Service]) -> Changes:
    """Keep the statuses, but no longer tie them to a host."""
    changes = Changes()
    for service in stored.values():
        for state in service.connections.values():
            changes.set_source(state, statuses.NO_SOURCE)
    return changes


def without_agent(
    stored: Mapping[str, statuses.Service], still_up: Collection[str] = ()
) -> Changes:
    """`still_up` names the services that have another ACTIVE connection."""
    changes, reason = Changes(), Cause.NO_AGENT.explain()
    for service_id, service in stored.items():
        if service.status != constants.DOWN and service_id not in still_up:
            changes.services[service_id] = constants.DOWN
        for state in service.connections.values():
            # An agent's return will not mend any other ERROR.
            if (
                state.status != constants.ERROR
                or state.status_reason == Cause.HOST_FAILED.code
            ):
                changes.set_connection(state, constants.DOWN, reason)
            else:
                changes.set_source(state, statuses.NO_SOURCE)
    return changes
