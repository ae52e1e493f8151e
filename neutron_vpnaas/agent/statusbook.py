"""Which statuses the server should hear: observed against acknowledged."""

import collections
from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses
import threading
import time

from neutron_vpnaas import constants
from neutron_vpnaas import model

# A rekey can hide a live SA for a moment, so bad news needs a second look.
SECOND_LOOK = 1.0
# During a move, the old host carries the tunnel until the ports come here.
ARRIVAL = 10.0


@dataclasses.dataclass(frozen=True)
class Reading:
    """One look at a connection, or at a service (whose two ids are equal)."""

    id: str
    service_id: str
    status: str
    # False when a moment's patience might still turn it into ACTIVE.
    certain: bool
    arriving: bool = False


@dataclasses.dataclass(frozen=True)
class _Verdict:
    service_id: str
    # None while in doubt.
    status: str | None
    doubted_since: float | None
    arriving: bool


class StatusBook:
    def __init__(
        self, grace_period: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._grace_period = grace_period
        self._clock = clock
        self._lock = threading.Lock()
        self._verdicts: dict[str, dict[str, _Verdict]] = {}
        self._stored: dict[str, str] = {}
        # Sent without an answer, so the server may hold either status.
        self._unanswered: set[str] = set()
        self._stored_during_fetch: dict[str, str] = {}

    def observe(
        self, router_id: str, readings: Iterable[Reading]
    ) -> float | None:
        """Replace a router's readings; say when a doubt needs another."""
        now = self._clock()
        verdicts = {}
        waits = []
        with self._lock:
            earlier = self._verdicts.pop(router_id, {})
            for reading in readings:
                status: str | None = reading.status
                since, arriving = None, False
                if not reading.certain:
                    since, arriving = now, reading.arriving
                    last = earlier.get(reading.id)
                    if last and last.doubted_since is not None:
                        since = last.doubted_since
                        # Its first packets may be lost, too.
                        arriving |= last.arriving
                    wait = since + self._patience(reading.id, arriving) - now
                    if wait > 0:
                        status = None
                        waits.append(wait)
                verdicts[reading.id] = _Verdict(
                    reading.service_id, status, since, arriving
                )
            if verdicts:
                self._verdicts[router_id] = verdicts
        return min(waits, default=None)

    def begin_fetch(self) -> None:
        with self._lock:
            self._stored_during_fetch = {}

    def end_fetch(self, stored: Mapping[str, str], whole: bool = True) -> None:
        """Learn what the server holds, unless a report has overtaken it."""
        with self._lock:
            if whole:
                self._stored = {}
                self._unanswered &= stored.keys()
            for id_, status in stored.items():
                self._stored[id_] = self._stored_during_fetch.get(id_, status)

    def begin_report(self) -> list[model.ServiceReport]:
        """Give all that the server may not know yet."""
        with self._lock:
            reports = [
                report
                for verdicts in self._verdicts.values()
                for report in self._news(verdicts)
            ]
            self._unanswered.update(_statuses(reports))
            return reports

    def end_report(self, reports: Iterable[model.ServiceReport]) -> None:
        """Note that the server has stored these."""
        statuses = _statuses(reports)
        with self._lock:
            self._stored.update(statuses)
            self._stored_during_fetch.update(statuses)
            self._unanswered -= statuses.keys()

    def _patience(self, id_: str, arriving: bool) -> float:
        if self._stored.get(id_) == constants.PENDING_CREATE:
            return max(self._grace_period, SECOND_LOOK)
        return ARRIVAL if arriving else SECOND_LOOK

    def _news(
        self, verdicts: Mapping[str, _Verdict]
    ) -> Iterable[model.ServiceReport]:
        changed: dict[str, dict[str, str]] = collections.defaultdict(dict)
        for id_, verdict in verdicts.items():
            if (
                verdict.status
                and id_ in self._stored
                and (
                    verdict.status != self._stored[id_]
                    or id_ in self._unanswered
                )
            ):
                changed[verdict.service_id][id_] = verdict.status
        for service_id, statuses in changed.items():
            statuses.pop(service_id, None)
            known = verdicts[service_id].status
            yield model.ServiceReport(
                id=service_id,
                status=known or self._harmless_status(service_id),
                ends_pending=known is not None,
                connections=tuple(statuses.items()),
            )

    def _harmless_status(self, service_id: str) -> str:
        """A report must carry a status for the service, even one in doubt."""
        stored = self._stored.get(service_id, constants.PENDING_CREATE)
        return constants.DOWN if stored == constants.PENDING_CREATE else stored


def _statuses(reports: Iterable[model.ServiceReport]) -> dict[str, str]:
    statuses: dict[str, str] = {}
    for report in reports:
        statuses.update(report.connections)
        if report.ends_pending:
            statuses[report.id] = report.status
    return statuses
