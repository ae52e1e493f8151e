"""One pass over one router: make it right, then say how it is."""

from collections.abc import Callable
from collections.abc import Mapping
import contextlib
import dataclasses
import logging

from neutron_vpnaas import model
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.status import readings
from neutron_vpnaas.agent.status import tracker

LOG = logging.getLogger(__name__)

# No event tells us that Neutron has made a router's namespace.
ARRIVAL_POLL = 0.1


@dataclasses.dataclass
class _Memory:
    retry: backoff.Backoff = dataclasses.field(
        default_factory=lambda: backoff.Backoff(first=0.5, cap=30)
    )
    # Kept so that each refusal is logged once.
    refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    daemon_may_run: bool = True
    failed: bool = False
    # The last role that could be read.
    role: protocols.Role = protocols.Role.UNKNOWN
    # The ids of the connections that we may have given to the daemon.
    given: set[str] = dataclasses.field(default_factory=set)
    # Until a pass has succeeded, the daemon may also run an earlier agent's.
    is_adopted: bool = False
    # What was wanted at the last of the frequent passes during an arrival.
    arrived_as: model.Router | None = None


class Reconciler:
    def __init__(
        self,
        desired: Callable[[str], model.Router | None],
        site: protocols.Site,
        daemon: protocols.Daemon,
        statuses: tracker.StatusTracker,
        poll_interval: float,
    ) -> None:
        self._desired = desired
        self._site = site
        self._daemon = daemon
        self._statuses = statuses
        self._poll_interval = poll_interval
        self._memories: dict[str, _Memory] = {}

    def has_failed(self, router_id: str) -> bool:
        """Say whether the router's last pass did."""
        memory = self._memories.get(router_id)
        return memory is not None and memory.failed

    def reconcile(self, router_id: str) -> float | None:
        """Return the seconds until the next pass, or None if none is due."""
        router = self._desired(router_id)
        memory = self._memories.setdefault(router_id, _Memory())
        try:
            if router is None:
                self._statuses.observe(router_id, ())
                self._remove(router_id)
                return None
            self._end_unwanted(router, memory)
            role = self._read_role(router, memory)
            if role is not protocols.Role.ACTIVE:
                # It is not for this host to say how the tunnels are.
                self._statuses.observe(router_id, ())
                return self._stand_by(router, role, memory)
            outcome = self._apply(router, memory)
        except Exception as error:
            return self._recover(router_id, router, memory, error)
        memory.failed = False
        memory.retry.reset()
        for id_, reason in outcome.refused.items() - memory.refused.items():
            LOG.error(
                "Router %s: connection %s cannot run: %s",
                router_id,
                id_,
                reason,
            )
        memory.refused = outcome.refused
        return self._record(router, outcome, failed=False)

    def _remove(self, router_id: str) -> None:
        self._daemon.stop(router_id)
        self._site.remove(router_id)
        del self._memories[router_id]
        LOG.info("Router %s: nothing of its VPN is left here", router_id)

    def _recover(
        self,
        router_id: str,
        router: model.Router | None,
        memory: _Memory,
        error: Exception,
    ) -> float:
        """Do what a failed pass still can; return the wait for the next."""
        memory.failed = True
        delay = memory.retry.next_delay()
        _log_failure(router_id, error, f"trying again in {delay:.1f} s")
        if router is None:
            return delay
        self._end_leftovers(router, memory)
        if memory.role is not protocols.Role.ACTIVE:
            return delay
        # Tunnels that were up may well have survived the failure.
        outcome = protocols.Outcome(
            self._daemon.observe(router_id), memory.refused, delay
        )
        return self._record(router, outcome, failed=True)

    def _end_unwanted(self, router: model.Router, memory: _Memory) -> None:
        """This comes first, so that no other trouble can keep a tunnel up."""
        wanted = router.enabled_connections
        try:
            if not wanted:
                self._stop_daemon(router.id, memory)
            elif not memory.given <= {each.id for each in wanted}:
                self._keep_only(router, force=True)
        except Exception as error:
            _log_failure(router.id, error, "a tunnel may still be up")

    def _end_leftovers(self, router: model.Router, memory: _Memory) -> None:
        """End what an earlier agent ran, when no pass gets that far."""
        if memory.daemon_may_run and not memory.is_adopted:
            try:
                self._keep_only(router, force=False)
            except Exception as error:
                _log_failure(router.id, error, "a tunnel may still be up")

    def _keep_only(self, router: model.Router, force: bool) -> None:
        if isinstance(self._daemon, protocols.EndsConnections):
            self._daemon.keep_only(
                router.id, router.enabled_connections, force
            )

    def _read_role(
        self, router: model.Router, memory: _Memory
    ) -> protocols.Role:
        try:
            memory.role = self._site.role(router.id)
        except Exception:
            # The leak filter is the same in every role.
            self._site.ensure(router)
            raise
        return memory.role

    def _stand_by(
        self, router: model.Router, role: protocols.Role, memory: _Memory
    ) -> float:
        if role is protocols.Role.ARRIVING:
            if memory.arrived_as != router:
                self._end_leftovers(router, memory)
            memory.arrived_as = router
            self._site.ensure(router)
            memory.failed = False
            return ARRIVAL_POLL
        if role is protocols.Role.UNKNOWN:
            self._end_leftovers(router, memory)
            return self._poll_interval
        with contextlib.ExitStack() as afterwards:
            afterwards.callback(self._site.ensure, router)
            self._stop_daemon(router.id, memory)
        memory.failed = False
        memory.retry.reset()
        return self._poll_interval

    def _stop_daemon(self, router_id: str, memory: _Memory) -> None:
        if memory.daemon_may_run:
            self._daemon.stop(router_id)
            memory.daemon_may_run, memory.given = False, set()

    def _apply(
        self, router: model.Router, memory: _Memory
    ) -> protocols.Outcome:
        placement = self._site.ensure(router)
        outcome = protocols.Outcome()
        if connections := router.enabled_connections:
            outcome = self._run_daemon(router, placement, memory)
        else:
            # This reports the error if the stop at the pass's start failed.
            self._stop_daemon(router.id, memory)
        memory.given = {each.id for each in connections}
        memory.is_adopted = True
        placement.follow(outcome)
        unreadable = {
            connection.id: connection.reason
            for service in router.services
            for connection in service.unreadable
        }
        return dataclasses.replace(
            outcome,
            refused={**unreadable, **placement.refused, **outcome.refused},
            arriving=not placement.reachable,
        )

    def _run_daemon(
        self,
        router: model.Router,
        placement: protocols.Placement,
        memory: _Memory,
    ) -> protocols.Outcome:
        connections = router.enabled_connections
        memory.daemon_may_run = True
        memory.given.update(each.id for each in connections)
        try:
            return self._daemon.apply(
                router.id,
                placement,
                [c for c in connections if c.id not in placement.refused],
            )
        except Exception:
            up = self._daemon.observe(router.id)
            placement.follow(protocols.Outcome(up, may_have_old_sas=True))
            raise

    def _record(
        self, router: model.Router, outcome: protocols.Outcome, failed: bool
    ) -> float:
        doubt_ends = self._statuses.observe(
            router.id,
            [
                reading
                for service in router.services
                for reading in readings.of_service(service, outcome, failed)
            ],
        )
        waits = (self._poll_interval, outcome.look_again, doubt_ends)
        return min(wait for wait in waits if wait is not None)


def _log_failure(router_id: str, error: Exception, consequence: str) -> None:
    is_foreseen = isinstance(error, protocols.Failure | OSError)
    LOG.error(
        "Router %s: %s; %s",
        router_id,
        error,
        consequence,
        exc_info=None if is_foreseen else error,
    )
