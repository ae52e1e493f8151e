"""The threads and queues that both profiles share, wired together.

fetcher -> desired state -> queue -> workers -> status tracker -> reporter
"""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import logging
import threading
import time
import weakref

import futurist
from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import _site
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import _beats
from neutron_vpnaas.agent.loop import fetcher
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.loop import workqueue
from neutron_vpnaas.agent.routed import step as routed_step
from neutron_vpnaas.agent.status import _usage
from neutron_vpnaas.agent.status import reporter
from neutron_vpnaas.agent.status import tracker

LOG = logging.getLogger(__name__)

# The number of routers that are reconciled at the same time.
WORKERS = 8
# The longest wait, in seconds, while an API request or Neutron waits for us.
_BRIEF_WAIT = 1.0
# The next timed pass waits at most these seconds for the one before it.
_STAGGER = 0.02


def start_privsep() -> None:
    """Start privsep now, so that the first tunnel does not wait for it."""
    try:
        privileged.context.start()
    except Exception as error:
        # Each privileged call tries again to start it.
        LOG.error("Cannot start privsep; check root_helper: %s", error)


class Runtime:
    def __init__(
        self,
        conf: cfg.ConfigOpts,
        server: protocols.Server,
        site: _steps.Namespace | _site.Site,
        daemon: protocols.Daemon,
    ) -> None:
        self._namespace = _site.as_namespace(site)
        self._daemon = daemon
        self._counter = (
            daemon if isinstance(daemon, protocols.CountsTraffic) else None
        )
        self._routing = routed_step.RoutedStep(conf, daemon)
        self._poll_interval = conf.ipsec.ipsec_status_check_interval
        self._queue = workqueue.WorkQueue(stagger=_STAGGER)
        self._beats = _beats.Beats()
        self._idle_workers = threading.Semaphore(WORKERS)
        self._turns = weakref.WeakValueDictionary[str, threading.Semaphore]()
        statuses = tracker.StatusTracker(conf.ipsec.first_status_grace_period)
        self._statuses = statuses
        self.on_rival_stepped_down: protocols.Wake = lambda router_id: None
        interval = conf.ipsec.usage_report_interval
        gathering = min(_usage.GATHERING, interval / 10)
        self._usage = _usage.Ledger(gathering)
        # This leaves time for the wait, the pass and the call.
        self._counting_interval = interval - 1.25 * gathering
        self._reporter = reporter.Reporter(
            server,
            statuses,
            lambda to: self._reconciler.rivals.tell(to),
            self._usage,
        )
        self.fetcher = fetcher.Fetcher(
            server,
            statuses,
            fetcher.Listeners(
                wake_router=self._take_news,
                wake_reporter=self._reporter.wake,
                existing=self._existing,
            ),
            conf.ipsec.resync_interval,
        )
        self._reconciler = reconciler.Reconciler(
            self.fetcher.get,
            self._namespace,
            daemon,
            statuses,
            self._poll_interval,
            routing=self._routing,
        )

    def start(self) -> None:
        self._namespace.start(self.wake)
        self._routing.start(self.wake)
        self._daemon.start(self.wake)
        _spawn("vpn-dispatcher", self._dispatch)
        _spawn("vpn-reporter", self._reporter.run)
        _spawn("vpn-fetcher", self.fetcher.run)

    def stop(self) -> None:
        """Stop working. The IKE daemons run on, and are adopted later."""
        self.fetcher.stop()
        self._queue.close()
        self._reporter.stop()

    def wake(self, router_id: str) -> None:
        # A pass over an unknown router removes it. Only a reply of the
        # server may cause that, and never an event before the first fetch.
        if self.fetcher.get(router_id):
            self._queue.add(router_id)

    def rival_stepped_down(
        self, router_id: str, sa_ages: Mapping[str, float]
    ) -> None:
        """Take the ages of the SAs that another host has abandoned."""
        if self.fetcher.get(router_id):
            self._reconciler.rivals.hear(router_id, sa_ages)
            self._queue.add(router_id)
            self.on_rival_stepped_down(router_id)

    def hand_over(self, router_id: str) -> None:
        """Stop the daemon while it can still tell its peers.

        The ports stay. Neutron is slow to move a port that is going down.
        """
        self._reconciler.set_leaving(router_id, True)
        self.wake(router_id)

    def prepare(self, router_ids: Sequence[str], timeout: float) -> list[str]:
        """Fetch and set up these routers; name those that are not ready."""
        deadline = time.monotonic() + timeout
        for router_id in router_ids:
            self._reconciler.set_leaving(router_id, False)
            self.fetcher.refresh(router_id)
        return [
            id_
            for id_ in router_ids
            if not self.fetcher.wait_until_fresh(
                id_, deadline - time.monotonic()
            )
            or not self._queue.wait_until_idle(
                id_, deadline - time.monotonic()
            )
            or self._reconciler.has_failed(id_)
        ]

    def await_pass(self, router_id: str, timeout: float) -> bool:
        """Wait for a fetch that is under way, and then for a good pass."""
        # While the server is silent, routers do not each wait the full time.
        if self.fetcher.seconds_unanswered() > timeout:
            timeout = _BRIEF_WAIT
        deadline = time.monotonic() + timeout
        if not self.fetcher.wait_until_fresh(router_id, timeout):
            return False
        while (left := deadline - time.monotonic()) > 0:
            self.wake(router_id)
            is_done = self._queue.wait_until_idle(router_id, left)
            if is_done and not self._reconciler.has_failed(router_id):
                return True
            time.sleep(min(left, _BRIEF_WAIT))
        return False

    def running(
        self, router_id: str, connection_id: str
    ) -> model.SiteConnection | None:
        """Give the connection, if this host is the one that runs it."""
        if not self._find(router_id, connection_id):
            # The connection may have been created a moment ago.
            self.prepare([router_id], _BRIEF_WAIT)
        is_active = self._namespace.role(router_id) is protocols.Role.ACTIVE
        return self._find(router_id, connection_id) if is_active else None

    def inspect(
        self, router_id: str, connection: model.SiteConnection
    ) -> model.Inspection:
        # A pass that is under way may be starting the router's daemon.
        self._queue.wait_until_idle(router_id, _BRIEF_WAIT)
        with self._turn(router_id):
            return self._daemon.inspect(router_id, connection)

    def routes(
        self, router_id: str, connection: model.SiteConnection
    ) -> Mapping[str, object]:
        self._queue.wait_until_idle(router_id, _BRIEF_WAIT)
        with self._turn(router_id):
            return self._routing.routes(router_id, connection)

    def reset(self, router_id: str, connection_id: str) -> None:
        # A reset that cannot be done now is refused, or it would end the
        # tunnel at some later time that nobody expects.
        self._require_health(router_id)
        found = self._find(router_id, connection_id)
        for id_ in (
            [t.id for t in found.per_tunnel] if found else [connection_id]
        ):
            self._daemon.reset(router_id, id_)
        self.wake(router_id)
        self._queue.wait_until_idle(router_id, _BRIEF_WAIT)
        self._require_health(router_id)

    def remove(self, router_id: str, timeout: float) -> bool:
        """Take the router's VPN off this host; say if that was in time."""
        if not (self.fetcher.get(router_id) or router_id in self._existing()):
            return True
        self.fetcher.drop(router_id)
        return self._queue.wait_until_idle(router_id, timeout)

    def describe(self) -> dict[str, object]:
        return {
            "queue": self._queue.describe(),
            "statuses": self._statuses.describe(),
            "seconds_unanswered": round(self.fetcher.seconds_unanswered()),
        }

    def _find(
        self, router_id: str, connection_id: str
    ) -> model.SiteConnection | None:
        router = self.fetcher.get(router_id)
        services = router.services if router else ()
        found = (c for each in services for c in each.connections)
        return next((c for c in found if c.id == connection_id), None)

    def _take_news(self, router_id: str) -> None:
        """Keep a host that gets many routers responsive to those it has."""
        if self._reconciler.knows(router_id):
            self._queue.add(router_id)
        else:
            self._queue.add_to_backlog(router_id)

    def _existing(self) -> set[str]:
        parts = self._namespace, self._daemon, self._routing
        return {id_ for part in parts for id_ in part.existing()}

    def _require_health(self, router_id: str) -> None:
        if self._reconciler.has_failed(router_id):
            raise protocols.Failure("its last pass failed")

    @contextlib.contextmanager
    def _turn(self, router_id: str) -> Iterator[None]:
        """Admit one caller for a router, so a hung daemon holds one thread."""
        turn = self._turns.setdefault(router_id, threading.Semaphore())
        if not turn.acquire(timeout=_BRIEF_WAIT):
            raise protocols.Failure(
                "its daemon has yet to answer an earlier request"
            )
        try:
            yield
        finally:
            turn.release()

    def _dispatch(self) -> None:
        with futurist.ThreadPoolExecutor(max_workers=WORKERS) as pool:
            # Routers stay in the queue until a worker is free, so that events
            # can still overtake timed passes.
            while self._idle_workers.acquire() and (key := self._queue.take()):
                pool.submit(self._work, key)

    def _work(self, router_id: str) -> None:
        again_after: float | None = self._poll_interval
        try:
            again_after = self._reconciler.reconcile(router_id)
            period = self._poll_interval
            if self._note_usage(router_id):
                period = min(period, self._counting_interval)
            if again_after is not None and again_after >= period:
                again_after = self._beats.seconds_until_next(
                    router_id, self.fetcher.count(), period, time.monotonic()
                )
        except Exception:
            LOG.exception("Router %s: the pass broke off", router_id)
        finally:
            self._queue.done(router_id, again_after)
            self._idle_workers.release()
            self._reporter.wake()

    def _note_usage(self, router_id: str) -> bool:
        """Say whether the router has any traffic to count."""
        if self._counter is None:
            return False
        totals = self._counter.usage(router_id)
        self._usage.note(router_id, self.fetcher.get(router_id), totals)
        return bool(totals)


def _spawn(name: str, target: Callable[[], None]) -> None:
    threading.Thread(name=name, target=target, daemon=True).start()
