"""From what a pass found to statuses and reasons. Nothing here has effects."""

from collections.abc import Iterator
import re

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.status import tracker
from neutron_vpnaas.model import reasons
from neutron_vpnaas.model.reasons import Cause

# The host's files are the operator's business.
_PATH = re.compile(r"(?<![\w/])/[\w./-]+")


def of_service(
    service: model.Service, outcome: protocols.Outcome, failed: bool
) -> Iterator[tracker.Reading]:
    """`failed` says that the pass broke off."""
    any_up = any_trying = False
    for row in service.unreadable:
        reason = _unsupported(row.reason)
        yield tracker.Reading(
            row.id, service.id, constants.ERROR, True, reason=reason
        )
    for connection in service.connections:
        reading = _of_connection(connection, service.id, outcome, failed)
        any_up |= reading.status == constants.ACTIVE
        any_trying |= not reading.certain
        yield reading
    # A service is ACTIVE once any of its connections is loaded, up or not.
    is_active = any_up or (any_trying and not failed)
    yield tracker.Reading(
        service.id,
        service.id,
        constants.ACTIVE if is_active else constants.DOWN,
        certain=is_active or not any_trying,
        arriving=outcome.arriving,
    )


def _of_connection(
    connection: model.SiteConnection,
    service_id: str,
    outcome: protocols.Outcome,
    failed: bool,
) -> tracker.Reading:
    status, certain, tentative = constants.DOWN, True, False
    reason = None
    if connection.id in outcome.up:
        status = constants.ACTIVE
        reason = _reason_while_up(connection, outcome)
        tentative = reason is not None
    elif not connection.enabled:
        reason = Cause.DISABLED.explain()
    elif connection.id in outcome.refused:
        status = constants.ERROR
        reason = _unsupported(outcome.refused[connection.id])
    else:
        status = constants.ERROR if failed else constants.DOWN
        cause, tentative = _cause(connection, outcome, failed)
        seen = "" if failed else outcome.seen.get(connection.id, "")
        certain, reason = False, cause.explain(connection, seen=seen)
    return tracker.Reading(
        connection.id,
        service_id,
        status,
        certain,
        outcome.arriving,
        reason,
        tentative,
    )


def _reason_while_up(
    connection: model.SiteConnection, outcome: protocols.Outcome
) -> model.Reason | None:
    cause = outcome.causes.get(connection.id)
    seen = outcome.seen.get(connection.id, "")
    missing = outcome.missing(connection.id)
    if until := outcome.pending.get(connection.id):
        why = (cause or Cause.NOT_TAKEN).explain(connection, seen=seen)
        return reasons.pending(until, why, missing)
    if missing:
        idle = Cause.NEGOTIATING if connection.initiates else Cause.NOT_ASKED
        why = (cause or idle).explain(connection, seen=seen)
        return reasons.partly_up(missing, why)
    return cause.explain(connection, seen=seen) if cause else None


def _cause(
    connection: model.SiteConnection, outcome: protocols.Outcome, failed: bool
) -> tuple[Cause, bool]:
    """Also say whether a healthy tunnel passes through it on its way up."""
    if failed:
        return Cause.HOST_FAILED, False
    if outcome.arriving:
        return Cause.HOST_FAILED, True
    if cause := outcome.causes.get(connection.id):
        return cause, False
    if connection.initiates:
        return Cause.NEGOTIATING, True
    if connection.tunnel.peer.is_dynamic:
        return Cause.WAITING_FOR_DYNAMIC, False
    return Cause.WAITING, False


def _unsupported(why: str) -> model.Reason:
    return Cause.UNSUPPORTED.explain(more=_PATH.sub("(a file)", why)[:600])
