"""One pass over one router: make it right, then say how it is."""

from collections.abc import Callable
from collections.abc import Mapping
import dataclasses
import logging

from neutron_vpnaas import model
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import readings
from neutron_vpnaas.agent import statusbook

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


class Reconciler:
    def __init__(
        self,
        desired: Callable[[str], model.Router | None],
        site: protocols.Site,
        daemon: protocols.Daemon,
        book: statusbook.StatusBook,
        poll_interval: float,
    ) -> None:
        self._desired = desired
        self._site = site
        self._daemon = daemon
        self._book = book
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
        role = self._site.role(router_id)
        if router is None or role is not protocols.Role.ACTIVE:
            # It is not for this host to say how the tunnels are.
            self._book.observe(router_id, ())
        try:
            if router is None:
                self._remove(router_id)
                return None
            if role is not protocols.Role.ACTIVE:
                return self._stand_by(router, role, memory)
            outcome = self._apply(router, memory)
        except Exception as error:
            memory.failed = True
            delay = memory.retry.next_delay()
            LOG.error(
                "Router %s: %s; trying again in %.1f s",
                router_id,
                error,
                delay,
                exc_info=not isinstance(error, protocols.Failure | OSError),
            )
            if router is None or role is not protocols.Role.ACTIVE:
                return delay
            # Tunnels that were up may well have survived the failure.
            outcome = protocols.Outcome(
                self._daemon.observe(router_id), memory.refused, delay
            )
            return self._record(router, outcome, failed=True)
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

    def _stand_by(
        self, router: model.Router, role: protocols.Role, memory: _Memory
    ) -> float:
        if role is protocols.Role.ARRIVING:
            self._site.ensure(router)
            return ARRIVAL_POLL
        if role is protocols.Role.STANDBY:
            self._stop_daemon(router.id, memory)
            self._site.ensure(router)
            memory.retry.reset()
        return self._poll_interval

    def _stop_daemon(self, router_id: str, memory: _Memory) -> None:
        if memory.daemon_may_run:
            self._daemon.stop(router_id)
            memory.daemon_may_run = False

    def _apply(
        self, router: model.Router, memory: _Memory
    ) -> protocols.Outcome:
        connections = router.enabled_connections
        if not connections:
            # First, so that trouble with the site cannot keep a tunnel up.
            self._stop_daemon(router.id, memory)
        placement = self._site.ensure(router)
        outcome = protocols.Outcome()
        if connections:
            memory.daemon_may_run = True
            outcome = self._daemon.apply(
                router.id,
                placement,
                [c for c in connections if c.id not in placement.refused],
            )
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

    def _record(
        self, router: model.Router, outcome: protocols.Outcome, failed: bool
    ) -> float:
        doubt_ends = self._book.observe(
            router.id,
            [
                reading
                for service in router.services
                for reading in readings.of_service(service, outcome, failed)
            ],
        )
        waits = (self._poll_interval, outcome.look_again, doubt_ends)
        return min(wait for wait in waits if wait is not None)
