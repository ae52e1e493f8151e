"""One pass over one router: run its steps, then record its statuses."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import dataclasses
import logging
import math
import random
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import _daemon_step
from neutron_vpnaas.agent.status import readings
from neutron_vpnaas.agent.status import tracker
from neutron_vpnaas.model.reasons import Cause

LOG = logging.getLogger(__name__)

# No event tells us that Neutron has made a router's namespace, so passes
# follow each other this closely while the router arrives.
ARRIVAL_POLL = 0.1
# A router that was to move, but is still here after this long, runs again.
_HANDOVER = 10.0


@dataclasses.dataclass
class _Memory:
    """What the reconciler remembers of a router between passes."""

    retry: backoff.Backoff = dataclasses.field(
        default_factory=lambda: backoff.Backoff(first=0.5, cap=30)
    )
    # The last pass's refusals, which are kept so that each is logged once.
    refused: Mapping[str, str] = dataclasses.field(default_factory=dict)
    failed: bool = False
    # What the last good pass found.
    outcome: protocols.Outcome = dataclasses.field(
        default_factory=protocols.Outcome
    )
    # The last role that could be read.
    role: protocols.Role = protocols.Role.UNKNOWN
    # The time from which a pass has its steps read the kernel's state back.
    recheck_at: float = -math.inf
    # The desired state at the last pass in the role ARRIVING.
    arrived_as: model.Router | None = None
    # Until this time its daemon stays off, as its ports are about to move.
    leaving_until: float = -math.inf


class Reconciler:
    def __init__(
        self,
        desired: Callable[[str], model.Router | None],
        namespace: _steps.Namespace,
        daemon: protocols.Daemon,
        statuses: tracker.StatusTracker,
        poll_interval: float,
        clock: Callable[[], float] = time.monotonic,
        routing: _steps.Routing | None = None,
    ) -> None:
        self._desired = desired
        self._namespace = namespace
        self._daemon = daemon
        self._routing = routing or _steps.NoRouting()
        self._daemon_step = _daemon_step.DaemonStep(
            daemon, namespace, self._routing
        )
        self.rivals = self._daemon_step.rivals
        self._statuses = statuses
        self._poll_interval = poll_interval
        self._clock = clock
        self._memories: dict[str, _Memory] = {}

    def knows(self, router_id: str) -> bool:
        """Say whether the router has had a pass."""
        return router_id in self._memories

    def has_failed(self, router_id: str) -> bool:
        """Say whether the router's last pass failed."""
        memory = self._memories.get(router_id)
        return memory is not None and memory.failed

    def set_leaving(self, router_id: str, is_leaving: bool) -> None:
        if memory := self._memories.get(router_id):
            until = self._clock() + _HANDOVER if is_leaving else -math.inf
            memory.leaving_until = until

    def reconcile(self, router_id: str) -> float | None:
        """Return the seconds until the next pass, or None if none is due."""
        router = self._desired(router_id)
        memory = self._memories.setdefault(router_id, _Memory())
        try:
            if router is None:
                self._remove(router_id)
                return None
            # This comes first, so that no other failure can keep the tunnel
            # of a disabled or deleted connection up.
            with _logging_failure(router_id):
                self._daemon_step.end_unwanted(router)
            role = self._read_role(router, memory)
            release_in = self._statuses.note_role(
                router_id, role, self._daemon.observe
            )
            if role is not protocols.Role.ACTIVE:
                # Only the host that runs the daemon reports on the tunnels.
                self._statuses.observe(router_id, ())
                wait = self._stand_by(router, role, memory)
                return min(wait, release_in or wait)
            with self._daemon_step.starting(router):
                this = self._run_steps(router, role, memory)
            if this.namespace is None:
                # The gateway has left since the role was read.
                return ARRIVAL_POLL
            self._daemon_step.ensure(this)
        except Exception as error:
            return self._recover(router_id, router, memory, error)
        return self._succeed(this, memory)

    def _remove(self, router_id: str) -> None:
        self._statuses.observe(router_id, ())
        self._statuses.note_role(router_id, None)
        self._daemon_step.remove(router_id)
        _steps.remove(self._namespace, router_id)
        del self._memories[router_id]
        LOG.info("Router %s: nothing of its VPN is left here", router_id)

    def _read_role(
        self, router: model.Router, memory: _Memory
    ) -> protocols.Role:
        try:
            memory.role = self._namespace.role(router.id)
        except Exception:
            # Every role needs the leak filter, so it is written anyway.
            self._run_steps(router, protocols.Role.UNKNOWN, memory)
            raise
        if self._clock() < memory.leaving_until:
            memory.role = protocols.Role.STANDBY
        return memory.role

    def _run_steps(
        self, router: model.Router, role: protocols.Role, memory: _Memory
    ) -> _steps.Pass:
        """Run the steps that come before the daemon."""
        now, name = self._clock(), self._namespace.name(router.id)
        router = self._daemon_step.with_revoked(router)
        this = _steps.Pass(router, role, name, now >= memory.recheck_at)
        _steps.ensure(self._namespace, this)
        if this.recheck:
            # Routers that came together are not all read back together.
            is_first = memory.recheck_at == -math.inf
            share = random.uniform(0.2, 1) if is_first else 1
            memory.recheck_at = now + _steps.RECHECK_AFTER * share
        return this

    def _stand_by(
        self, router: model.Router, role: protocols.Role, memory: _Memory
    ) -> float:
        """Make a pass in a role other than ACTIVE."""
        if role is protocols.Role.UNKNOWN:
            self._end_leftovers(router)
            return self._poll_interval
        if role is protocols.Role.ARRIVING:
            if memory.arrived_as != router:
                self._end_leftovers(router)
            memory.arrived_as = router
            self._run_steps(router, role, memory)
            memory.failed = False
            return ARRIVAL_POLL
        # The daemon stops first, because the steps of a standby flush its SAs.
        try:
            self._daemon_step.step_down(router)
        finally:
            self._run_steps(router, role, memory)
        memory.failed = False
        memory.retry.reset()
        if memory.leaving_until > -math.inf:
            return min(self._poll_interval, _HANDOVER)
        return self._poll_interval

    def _end_leftovers(self, router: model.Router) -> None:
        with _logging_failure(router.id):
            self._daemon_step.end_leftovers(router)

    def _succeed(self, this: _steps.Pass, memory: _Memory) -> float:
        """Record a good pass, and return the seconds until the next."""
        router = this.router
        unreadable = {
            connection.id: connection.reason
            for service in router.services
            for connection in service.unreadable
        }
        refused = {**unreadable, **this.refused, **this.outcome.refused}
        for id_, reason in refused.items() - memory.refused.items():
            LOG.error(
                "Router %s: connection %s cannot run: %s",
                router.id,
                id_,
                reason,
            )
        memory.refused, memory.failed = refused, False
        memory.retry.reset()
        outcome = dataclasses.replace(
            this.outcome, refused=refused, arriving=not this.reachable
        )
        memory.outcome = outcome
        return self._record(router, outcome, failed=False)

    def _recover(
        self,
        router_id: str,
        router: model.Router | None,
        memory: _Memory,
        error: Exception,
    ) -> float:
        """Record a failed pass, and return the seconds until the next."""
        memory.failed, memory.recheck_at = True, -math.inf
        delay = memory.retry.next_delay()
        if isinstance(error, _failures.TooSoon):
            delay = min(delay, error.seconds)
        _log_failure(router_id, error, f"trying again in {delay:.1f} s")
        if router is None:
            return delay
        self._end_leftovers(router)
        if memory.role is not protocols.Role.ACTIVE:
            # The role may be what failed, and no ACTIVE may stay unchecked.
            observe = self._daemon.observe
            self._statuses.note_role(router_id, memory.role, observe)
            return delay
        # Tunnels that were up may well have survived the failure.
        known, up = memory.outcome, self._daemon.observe(router_id)
        unchecked = dict.fromkeys(up - known.up, Cause.UNCHECKED)
        outcome = dataclasses.replace(
            known,
            up=up,
            gaps={k: v for k, v in known.gaps.items() if k in known.up},
            causes={**known.causes, **unchecked},
            seen={k: v for k, v in known.seen.items() if k in known.up},
            refused=memory.refused,
            look_again=delay,
            arriving=False,
        )
        # A daemon that does not answer names none, yet its SAs may live on.
        if up:
            with _logging_failure(router_id, "its routes may be out of date"):
                outcome = self._routing.follow(
                    router, dataclasses.replace(outcome, may_have_old_sas=True)
                )
        return self._record(router, outcome, failed=True)

    def _record(
        self, router: model.Router, outcome: protocols.Outcome, failed: bool
    ) -> float:
        second_look = self._statuses.observe(
            router.id,
            [
                reading
                for service in router.services
                for reading in readings.of_service(service, outcome, failed)
            ],
            # A failed pass may not have applied the latest settings.
            generations=None if failed else router.generations,
        )
        waits = (self._poll_interval, outcome.look_again, second_look)
        return min(wait for wait in waits if wait is not None)


@contextlib.contextmanager
def _logging_failure(
    router_id: str, consequence: str = "a tunnel may still be up"
) -> Iterator[None]:
    """Log a failure, and let the pass go on."""
    try:
        yield
    except Exception as error:
        _log_failure(router_id, error, consequence)


def _log_failure(router_id: str, error: Exception, consequence: str) -> None:
    is_foreseen = isinstance(error, protocols.Failure | OSError)
    LOG.error(
        "Router %s: %s; %s",
        router_id,
        error,
        consequence,
        exc_info=None if is_foreseen else error,
    )
