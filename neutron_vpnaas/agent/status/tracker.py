"""Compares the observed statuses with those that the server has stored."""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses
import threading
import time
from typing import Generic
from typing import TypeVar

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.status import _releases

T = TypeVar("T")
Reasons = Mapping[str, model.Reason | None]

# A rekey can hide a live SA for a moment, so DOWN is reported only if it is
# seen again after this many seconds.
SECOND_LOOK = 1.0
# During a move, the old host carries the tunnel until the ports come here.
ARRIVAL = 10.0


@dataclasses.dataclass(frozen=True)
class Reading:
    """One look at a connection, or at a service (whose two ids are equal)."""

    id: str
    service_id: str
    status: str
    # It is False if the status may still turn ACTIVE in a moment.
    certain: bool
    arriving: bool = False
    reason: model.Reason | None = None
    # Whether the reason is to be reported only if it lasts.
    tentative: bool = False


@dataclasses.dataclass(frozen=True)
class _Observation:
    reading: Reading
    # It is None while the status is in doubt.
    status: str | None
    doubted_since: float | None
    arriving: bool
    reason_since: float
    reason_is_ripe: bool
    # It is None after a failed pass, which may have applied nothing.
    generation: int | None = None


class _Stored(Generic[T]):
    """What the server holds, by id, as far as we know."""

    def __init__(self) -> None:
        self.values: dict[str, T] = {}
        self.during_fetch: dict[str, T] = {}

    def fetched(self, values: Mapping[str, T]) -> None:
        """Take a fetch's values, except where a report has overtaken them."""
        for id_, value in values.items():
            self.values[id_] = self.during_fetch.get(id_, value)

    def reported(self, values: Mapping[str, T]) -> None:
        self.values.update(values)
        self.during_fetch.update(values)

    def keep_only(self, ids: Mapping[str, object]) -> None:
        self.values = {k: v for k, v in self.values.items() if k in ids}


class StatusTracker:
    def __init__(
        self, grace_period: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._grace_period = grace_period
        self._clock = clock
        self._lock = threading.Lock()
        self._observations: dict[str, dict[str, _Observation]] = {}
        self._connections_of: dict[str, Collection[str]] = {}
        self._releases = _releases.Releases(clock)
        # The routers that may have news.
        self._touched: set[str] = set()
        self._statuses = _Stored[str]()
        self._reasons = _Stored[model.Reason | None]()
        # By connection, the generation that the server has from this host, or
        # None if the stored status is not this host's.
        self._claims = _Stored[int | None]()
        # The ids in reports that got no answer. The server may hold either
        # the old status or the new one.
        self._unanswered: set[str] = set()

    def note_role(
        self,
        router_id: str,
        role: protocols.Role | None,
        observe: protocols.Observe = lambda router_id: frozenset(),
    ) -> float | None:
        """Note the role that a pass has read, or None for a removed router.

        Give the seconds after which another pass is needed, if one is.
        """
        with self._lock:
            if role is None:
                self._connections_of.pop(router_id, None)
            is_claimed = any(
                self._claims.values.get(id_) is not None
                for id_ in self._connections_of.get(router_id, ())
            )
        if role in (None, protocols.Role.ACTIVE) or not is_claimed:
            self._releases.forget(router_id)
            return None
        assert role
        return self._releases.note_inactive(router_id, role, observe)

    def to_release(self) -> list[str]:
        """Name the routers whose statuses this host has to withdraw."""
        return sorted(self._releases.due.copy())

    def end_release(self, router_ids: Iterable[str]) -> None:
        with self._lock:
            for router_id in router_ids:
                self._releases.due.discard(router_id)
                ids = self._connections_of.get(router_id, ())
                self._claims.reported(dict.fromkeys(ids))
                self._touched.add(router_id)

    def observe(
        self,
        router_id: str,
        readings: Iterable[Reading],
        generations: Mapping[str, int] | None = None,
    ) -> float | None:
        """Replace a router's readings; give the seconds to a second look."""
        now = self._clock()
        waits: list[float] = []
        with self._lock:
            earlier = self._observations.pop(router_id, {})
            if observations := {
                each.id: dataclasses.replace(
                    self._settle(each, earlier.get(each.id), now, waits),
                    generation=(generations or {}).get(each.id),
                )
                for each in readings
            }:
                self._observations[router_id] = observations
                self._touched.add(router_id)
        return min(waits, default=None)

    def begin_fetch(self) -> None:
        with self._lock:
            for stored in (self._statuses, self._reasons, self._claims):
                stored.during_fetch = {}

    def end_fetch(
        self,
        stored: Mapping[str, str],
        whole: bool = True,
        reasons: Reasons | None = None,
        claims: Mapping[str, protocols.Claims] | None = None,
    ) -> None:
        """Learn what the server holds. An old server holds statuses alone."""
        with self._lock:
            if whole:
                self._statuses.keep_only(stored)
                self._reasons.keep_only(stored)
                self._claims.keep_only(stored)
                self._unanswered &= stored.keys()
            self._statuses.fetched(stored)
            self._reasons.fetched(reasons or {})
            for router_id, of_router in (claims or {}).items():
                self._connections_of[router_id] = of_router.keys()
                self._claims.fetched(of_router)
            self._touched.update(
                router_id
                for router_id, observations in self._observations.items()
                if not stored.keys().isdisjoint(observations)
            )

    def begin_report(self) -> list[model.ServiceReport]:
        """Give all that the server may not know yet."""
        with self._lock:
            news = {
                router_id: list(self._news(self._observations[router_id]))
                for router_id in self._touched & self._observations.keys()
            }
            self._touched = {id_ for id_, some in news.items() if some}
            reports = [report for some in news.values() for report in some]
            self._unanswered.update(_statuses(reports), _reasons(reports))
            return reports

    def end_report(self, reports: Iterable[model.ServiceReport]) -> None:
        """Note that the server has stored these."""
        statuses, reasons = _statuses(reports), _reasons(reports)
        with self._lock:
            self._statuses.reported(statuses)
            self._reasons.reported(reasons)
            known = self._claims.values
            self._claims.reported(
                {
                    id_: report.generations.get(id_) or known[id_] or 0
                    for report in reports
                    for id_ in report.reasons.keys() & known.keys()
                }
            )
            self._unanswered -= statuses.keys() | reasons.keys()
            # What was seen meanwhile was compared with the old values.
            services = {report.id for report in reports}
            self._touched.update(
                router_id
                for router_id, observations in self._observations.items()
                if not services.isdisjoint(observations)
            )

    def describe(self) -> dict[str, str]:
        with self._lock:
            return {
                id_: f"seen as {observed.status or 'in doubt'}, stored as "
                f"{self._statuses.values.get(id_)}"
                for observations in self._observations.values()
                for id_, observed in observations.items()
            }

    def _settle(
        self,
        reading: Reading,
        last: _Observation | None,
        now: float,
        waits: list[float],
    ) -> _Observation:
        status: str | None = reading.status
        since, arriving = None, False
        if not reading.certain:
            since, arriving = now, reading.arriving
            if last and last.doubted_since is not None:
                since = last.doubted_since
                # Keep the longer wait after the ports have arrived, since the
                # first IKE packets may be lost.
                arriving |= last.arriving
            wait = since + self._patience(reading.id, arriving) - now
            if wait > 0:
                status = None
                waits.append(wait)
        reason_since = now
        # The text changes while a connection's pairs come up one by one.
        if last and _code(last.reading) == _code(reading):
            reason_since = last.reason_since
        wait = reason_since + SECOND_LOOK - now if reading.tentative else 0
        if wait > 0 and status:
            waits.append(wait)
        return _Observation(
            reading, status, since, arriving, reason_since, wait <= 0
        )

    def _patience(self, id_: str, arriving: bool) -> float:
        if self._is_pending(id_):
            return max(self._grace_period, SECOND_LOOK)
        return ARRIVAL if arriving else SECOND_LOOK

    def _is_pending(self, id_: str) -> bool:
        return self._statuses.values.get(id_) == constants.PENDING_CREATE

    def _news(
        self, observations: Mapping[str, _Observation]
    ) -> Iterable[model.ServiceReport]:
        changed: dict[str, dict[str, model.Reason | None]] = {}
        for id_, observed in observations.items():
            if id_ in self._statuses.values and (news := self._due(observed)):
                changed.setdefault(observed.reading.service_id, {}).update(
                    news
                )
        for service_id, reasons in changed.items():
            reasons.pop(service_id, None)
            known = observations[service_id].status
            yield model.ServiceReport(
                id=service_id,
                status=known or self._harmless_status(service_id),
                ends_pending=known is not None,
                connections=tuple(
                    (id_, status)
                    for id_ in reasons
                    if (status := observations[id_].status)
                ),
                reasons=reasons,
                generations={
                    id_: generation
                    for id_ in reasons
                    if observations[id_].status
                    and (generation := observations[id_].generation)
                },
            )

    def _due(self, observed: _Observation) -> Reasons:
        """Give its id and the reason to send, if anything is to be sent."""
        id_, reason = observed.reading.id, observed.reading.reason
        is_unsure = id_ in self._unanswered or self._is_unclaimed(observed)
        if observed.status is None:
            if not self._is_pending(id_) or id_ == observed.reading.service_id:
                return {}
            reason = None if observed.reading.tentative else reason
        elif is_unsure or observed.status != self._statuses.values[id_]:
            # ACTIVE without a reason says that everything is carried, so it
            # waits until that is so, or until the reason has lasted.
            is_up = observed.status == constants.ACTIVE
            is_told = observed.reason_is_ripe or not is_up
            return {id_: reason} if is_told else {}
        elif not observed.reason_is_ripe:
            return {}
        is_new = is_unsure or reason != self._reasons.values.get(id_)
        return {id_: reason} if is_new else {}

    def _is_unclaimed(self, observed: _Observation) -> bool:
        """Say whether the server lacks this host's name or its generation."""
        if (id_ := observed.reading.id) not in self._claims.values:
            return False
        claim = self._claims.values[id_]
        if observed.status is None:
            # Wait with a pending connection, since most come up first and then
            # need only one report.
            return claim is None and observed.reason_is_ripe
        return claim is None or observed.generation not in (None, claim)

    def _harmless_status(self, service_id: str) -> str:
        """A report must carry a status for the service, even one in doubt."""
        if self._is_pending(service_id):
            return constants.DOWN
        return self._statuses.values.get(service_id, constants.DOWN)


def _code(reading: Reading) -> str | None:
    return reading.reason.code if reading.reason else None


def _statuses(reports: Iterable[model.ServiceReport]) -> dict[str, str]:
    statuses: dict[str, str] = {}
    for report in reports:
        statuses.update(report.connections)
        if report.ends_pending:
            statuses[report.id] = report.status
    return statuses


def _reasons(reports: Iterable[model.ServiceReport]) -> Reasons:
    return {k: v for report in reports for k, v in report.reasons.items()}
