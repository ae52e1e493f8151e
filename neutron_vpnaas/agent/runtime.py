"""The machinery that both profiles share, wired together.

fetcher -> desired state -> queue -> workers -> status tracker -> reporter
"""

from collections.abc import Callable
from collections.abc import Iterator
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
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import fetcher
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.loop import workqueue
from neutron_vpnaas.agent.status import reporter
from neutron_vpnaas.agent.status import tracker

LOG = logging.getLogger(__name__)

# So many routers can be stuck before another has to wait.
WORKERS = 8
# For a caller whom the API keeps waiting meanwhile.
_BRIEF_WAIT = 1.0


def start_privsep() -> None:
    """Start it now, so that the first tunnel does not wait for it."""
    try:
        privileged.context.start()
    except Exception as error:
        # Each privileged call tries again.
        LOG.error("Cannot start privsep; check root_helper: %s", error)


class Runtime:
    def __init__(
        self,
        conf: cfg.ConfigOpts,
        server: protocols.Server,
        site: protocols.Site,
        daemon: protocols.Daemon,
    ) -> None:
        self._site = site
        self._daemon = daemon
        self._poll_interval = conf.ipsec.ipsec_status_check_interval
        self._queue = workqueue.WorkQueue()
        self._idle_workers = threading.Semaphore(WORKERS)
        self._turns = weakref.WeakValueDictionary[str, threading.Semaphore]()
        statuses = tracker.StatusTracker(conf.ipsec.first_status_grace_period)
        self._statuses = statuses
        self._reporter = reporter.Reporter(server, statuses)
        self.fetcher = fetcher.Fetcher(
            server,
            statuses,
            fetcher.Listeners(
                wake_router=self._queue.add,
                wake_reporter=self._reporter.wake,
                existing=lambda: site.existing() | daemon.existing(),
            ),
            conf.ipsec.resync_interval,
        )
        self._reconciler = reconciler.Reconciler(
            self.fetcher.get, site, daemon, statuses, self._poll_interval
        )

    def start(self) -> None:
        self._site.start(self.wake)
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
        # A pass over an unknown router removes it. Only the server's word
        # may cause that, never an event that came before the first fetch.
        if self.fetcher.get(router_id):
            self._queue.add(router_id)

    def prepare(self, router_ids: Sequence[str], timeout: float) -> list[str]:
        """Fetch and set up these routers; name those that are not ready."""
        deadline = time.monotonic() + timeout
        for router_id in router_ids:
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
        # A server that is silent must not hold up every router for so long.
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
        """Give the connection, if it is this host's to run."""

        def find() -> model.SiteConnection | None:
            router = self.fetcher.get(router_id)
            services = router.services if router else ()
            found = (c for each in services for c in each.connections)
            return next((c for c in found if c.id == connection_id), None)

        if not find():
            # It may have been created a moment ago.
            self.prepare([router_id], _BRIEF_WAIT)
        is_active = self._site.role(router_id) is protocols.Role.ACTIVE
        return find() if is_active else None

    def inspect(
        self, router_id: str, connection: model.SiteConnection
    ) -> model.Inspection:
        # Its daemon may be starting.
        self._queue.wait_until_idle(router_id, _BRIEF_WAIT)
        with self._turn(router_id):
            return self._daemon.inspect(router_id, connection)

    def reset(self, router_id: str, connection_id: str) -> None:
        # A reset that cannot be done now must not come as a surprise later.
        self._require_health(router_id)
        self._daemon.reset(router_id, connection_id)
        self.wake(router_id)
        self._queue.wait_until_idle(router_id, _BRIEF_WAIT)
        self._require_health(router_id)

    def remove(self, router_id: str, timeout: float) -> bool:
        """Take the router's VPN off this host; say if that was in time."""
        if not (
            self.fetcher.get(router_id)
            or router_id in self._site.existing() | self._daemon.existing()
        ):
            return True
        self.fetcher.drop(router_id)
        return self._queue.wait_until_idle(router_id, timeout)

    def describe(self) -> dict[str, object]:
        return {
            "queue": self._queue.describe(),
            "statuses": self._statuses.describe(),
            "seconds_unanswered": round(self.fetcher.seconds_unanswered()),
        }

    def _require_health(self, router_id: str) -> None:
        if self._reconciler.has_failed(router_id):
            raise protocols.Failure("its last pass failed")

    @contextlib.contextmanager
    def _turn(self, router_id: str) -> Iterator[None]:
        """So that a daemon that hangs ties up one thread, and not all."""
        turn = self._turns.setdefault(router_id, threading.Semaphore())
        if not turn.acquire(timeout=_BRIEF_WAIT):
            raise protocols.Failure("its daemon has yet to answer another")
        try:
            yield
        finally:
            turn.release()

    def _dispatch(self) -> None:
        with futurist.ThreadPoolExecutor(max_workers=WORKERS) as pool:
            # Keys stay in the queue until a worker is free, so that urgent
            # ones can still overtake.
            while self._idle_workers.acquire() and (key := self._queue.take()):
                pool.submit(self._work, key)

    def _work(self, router_id: str) -> None:
        again_after: float | None = self._poll_interval
        try:
            again_after = self._reconciler.reconcile(router_id)
        except Exception:
            LOG.exception("Router %s: the pass broke off", router_id)
        finally:
            self._queue.done(router_id, again_after)
            self._idle_workers.release()
            self._reporter.wake()


def _spawn(name: str, target: Callable[[], None]) -> None:
    threading.Thread(name=name, target=target, daemon=True).start()
