"""The thread that tells the server about changed statuses and traffic."""

from collections.abc import Callable
import logging
import threading

from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.status import _usage
from neutron_vpnaas.agent.status import tracker

LOG = logging.getLogger(__name__)


class Reporter:
    def __init__(
        self,
        server: protocols.Server,
        statuses: tracker.StatusTracker,
        tell_step_downs: Callable[[protocols.Server], None] = lambda _: None,
        usage: _usage.Ledger | None = None,
    ) -> None:
        self._usage = usage or _usage.Ledger()
        self._tell_step_downs = tell_step_downs
        self._server = server
        self._statuses = statuses
        self._wanted = threading.Event()
        self._stopped = threading.Event()

    def wake(self) -> None:
        self._wanted.set()

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()

    def run(self) -> None:
        retry = backoff.Backoff(first=1, cap=10)
        while True:
            self._wanted.wait(self._usage.seconds_until_due())
            if self._stopped.is_set():
                return
            self._wanted.clear()
            try:
                self._tell_step_downs(self._server)
                self._release()
                self._report()
            except Exception as error:
                delay = retry.next_delay()
                LOG.warning(
                    "Cannot report statuses; trying again in %d s: %s",
                    delay,
                    error,
                )
                self._stopped.wait(delay)
                self._wanted.set()
            else:
                retry.reset()
                self._send_usage()

    def _send_usage(self) -> None:
        """Its failures have a wait of their own, which delays no status."""
        try:
            self._usage.send(self._server)
        except Exception as error:
            LOG.warning("Cannot report traffic; trying again later: %s", error)

    def _release(self) -> None:
        if router_ids := self._statuses.to_release():
            self._server.release(router_ids)
            self._statuses.end_release(router_ids)
            for router_id in router_ids:
                LOG.info(
                    "Router %s: its tunnels no longer run here", router_id
                )

    def _report(self) -> None:
        reports = self._statuses.begin_report()
        if not reports:
            return
        self._server.report(reports)
        self._statuses.end_report(reports)
        for report in reports:
            for connection_id, status in report.connections:
                reason = report.reasons.get(connection_id)
                why = f": {reason.code}" if reason else ""
                LOG.info("Connection %s is %s%s", connection_id, status, why)
