"""From what a pass found to statuses and reasons. Nothing here has effects."""

from collections.abc import Iterator
from collections.abc import Sequence
import dataclasses
import itertools
import re

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.status import tracker
from neutron_vpnaas.model import reasons
from neutron_vpnaas.model.reasons import Cause

# The host's files are the operator's business.
_PATH = re.compile(r"(?<![\w/])/[\w./-]+")
_BEST_FIRST = {constants.ACTIVE: 0, constants.DOWN: 1, constants.ERROR: 2}
_DETAIL_OF_A_TUNNEL = model.MAX_DETAIL // 2 - 40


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
        read = _of_routed if connection.routing else _of_connection
        reading = read(connection, service.id, outcome, failed)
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


def _of_routed(
    connection: model.SiteConnection,
    service_id: str,
    outcome: protocols.Outcome,
    failed: bool,
) -> tracker.Reading:
    """A route-based connection is as well as the better of its tunnels."""
    tunnels = connection.per_tunnel
    ids = [each.id for each in tunnels]
    why = outcome.refused.get(connection.id)
    outcome = dataclasses.replace(
        outcome,
        refused=dict.fromkeys(ids, why) if why else outcome.refused,
        # A peer may narrow the selectors to the subnets, and so lose nothing.
        gaps={},
        narrowed={i: _within(connection, outcome.missing(i)) for i in ids},
    )
    readings = [
        _of_connection(t, service_id, outcome, failed) for t in tunnels
    ]
    best = min(readings, key=_rank)
    found = [model.TunnelStatus(each.status, each.reason) for each in readings]
    if len(set(found)) == 1:
        return dataclasses.replace(best, id=connection.id)
    is_up = best.status == constants.ACTIVE
    return dataclasses.replace(
        best,
        id=connection.id,
        certain=is_up or all(each.certain for each in readings),
        reason=_of_both(found, best),
        tentative=is_up or best.tentative,
    )


def _rank(reading: tracker.Reading) -> tuple[int, bool, bool]:
    """Put the best status first, and then the reason that says the most."""
    return _BEST_FIRST[reading.status], not reading.reason, reading.tentative


def _of_both(
    tunnels: Sequence[model.TunnelStatus], best: tracker.Reading
) -> model.Reason:
    """Explain two tunnels that differ, under the better one's code."""
    code, parts = best.reason.code if best.reason else "", []
    if best.status == constants.ACTIVE and any(
        each.status != constants.ACTIVE for each in tunnels
    ):
        code, parts = Cause.TUNNEL_DOWN.code, [Cause.TUNNEL_DOWN.finding]
    for number, each in enumerate(tunnels, 1):
        text = each.reason.detail if each.reason else "It works."
        parts.append(f"Tunnel {number}: {text[:_DETAIL_OF_A_TUNNEL]}")
    return model.Reason(code, " ".join(parts), tuple(tunnels))


def _within(
    connection: model.SiteConnection, pairs: Sequence[model.Pair]
) -> list[model.Pair]:
    """Give the parts of these pairs that belong to the connection."""

    def common(
        cidr: model.Network, own: Sequence[model.Network]
    ) -> list[model.Network]:
        found = (each for each in own if each.overlaps(cidr))
        return [max(cidr, each, key=lambda n: n.prefixlen) for each in found]

    local, peer = connection.selectors
    return [
        part
        for near, far in pairs
        for part in itertools.product(common(near, local), common(far, peer))
    ]


def _of_connection(
    connection: model.SiteConnection,
    service_id: str,
    outcome: protocols.Outcome,
    failed: bool,
) -> tracker.Reading:
    status, certain, tentative = constants.DOWN, True, False
    reason = None
    if connection.id in outcome.up and connection.id not in outcome.routeless:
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
        return cause, cause is Cause.BGP_STARTING
    if connection.initiates:
        return Cause.NEGOTIATING, True
    if connection.tunnel.peer.is_dynamic:
        return Cause.WAITING_FOR_DYNAMIC, False
    return Cause.WAITING, False


def _unsupported(why: str) -> model.Reason:
    return Cause.UNSUPPORTED.explain(more=_PATH.sub("(a file)", why)[:600])
