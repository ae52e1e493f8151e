"""The thread that learns from the server what this host should run.

There is only one, so an old reply can never overwrite a newer one. A failed
fetch changes nothing, and no router is woken before the server has spoken
about it: that is what keeps tunnels up while the server is away.
"""

from collections.abc import Callable
import dataclasses
import logging
import random
import threading
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.status import tracker

LOG = logging.getLogger(__name__)


@dataclasses.dataclass(frozen=True)
class Listeners:
    wake_router: protocols.Wake
    wake_reporter: Callable[[], None]
    # Names the routers that have anything on this host.
    existing: Callable[[], set[str]]


class Fetcher:
    def __init__(
        self,
        server: protocols.Server,
        statuses: tracker.StatusTracker,
        listeners: Listeners,
        resync_interval: float,
    ) -> None:
        self._server = server
        self._statuses = statuses
        self._listeners = listeners
        self._resync_interval = resync_interval
        self._lock = threading.Condition()
        self._routers: dict[str, model.Router] = {}
        self._stale: set[str] = set()
        self._being_fetched: frozenset[str] = frozenset()
        self._dropped_during_fetch: set[str] = set()
        self._asking_since: float | None = None
        self._resync_at = float("-inf")
        self._wanted = threading.Event()
        self._stopped = threading.Event()

    def get(self, router_id: str) -> model.Router | None:
        with self._lock:
            return self._routers.get(router_id)

    def router_ids(self) -> set[str]:
        with self._lock:
            return set(self._routers)

    def count(self) -> int:
        return len(self._routers)

    def refresh(self, router_id: str) -> None:
        with self._lock:
            self._stale.add(router_id)
        self._wanted.set()

    def refresh_all(self) -> None:
        with self._lock:
            self._stale.update(self._routers)
            self._resync_at = float("-inf")
        self._wanted.set()

    def wait_until_fresh(self, router_id: str, timeout: float) -> bool:
        with self._lock:
            return self._lock.wait_for(
                lambda: router_id not in self._stale | self._being_fetched,
                timeout,
            )

    def seconds_unanswered(self) -> float:
        """Say for how long the server has left a fetch unanswered."""
        since = self._asking_since
        return 0 if since is None else time.monotonic() - since

    def drop(self, router_id: str) -> None:
        """Give a router up without a fetch, which could bind it here again."""
        with self._lock:
            self._routers.pop(router_id, None)
            self._dropped_during_fetch.add(router_id)
        self._listeners.wake_router(router_id)

    def stop(self) -> None:
        self._stopped.set()
        self._wanted.set()

    def run(self) -> None:
        retry = backoff.Backoff(first=1, cap=15)
        while not self._stopped.is_set():
            self._wanted.clear()
            try:
                complete = self.fetch()
            except protocols.Failure as failure:
                LOG.warning("Cannot fetch this host's VPNs: %s", failure)
                complete = False
            except Exception:
                LOG.exception("Cannot fetch this host's VPNs")
                complete = False
            if complete:
                retry.reset()
                delay = max(self._resync_at - time.monotonic(), 0)
            else:
                delay = retry.next_delay()
            self._wanted.wait(delay)

    def fetch(self) -> bool:
        """Fetch what is due; say whether every router could be read."""
        now = time.monotonic()
        with self._lock:
            stale, self._stale = self._stale, set()
            self._being_fetched = frozenset(stale)
            self._dropped_during_fetch = set()
            resync = now >= self._resync_at
            if resync:
                # Jitter keeps agents that started together out of step.
                jitter = random.uniform(0.8, 1)
                self._resync_at = now + self._resync_interval * jitter
        try:
            if resync or stale:
                self._statuses.begin_fetch()
                self._asking_since = self._asking_since or now
                snapshot = self._server.fetch(None if resync else stale)
                self._asking_since = None
                self._take(snapshot, stale)
            resync = False
        finally:
            with self._lock:
                self._stale |= stale
                self._being_fetched = frozenset()
                self._lock.notify_all()
                if resync:
                    self._resync_at = now
        return not stale

    def _take(self, snapshot: protocols.Snapshot, stale: set[str]) -> None:
        """Publish a reply, and leave in `stale` what needs another."""
        self._statuses.end_fetch(
            snapshot.statuses,
            snapshot.scope is None,
            snapshot.reasons,
            snapshot.claims,
        )
        self._listeners.wake_reporter()
        self._remove_absent(snapshot)
        stale.intersection_update(snapshot.routers)
        for router in snapshot.routers.values():
            self._publish(self._with_transit(router, stale))

    def _with_transit(
        self, router: model.Router, stale: set[str]
    ) -> model.Router:
        """Add the wiring, and leave the router in `stale` if that fails.

        Only an old server leaves it out of its reply, or a broken gateway.
        """
        if router.transit:
            stale.discard(router.id)
            return router
        known = self.get(router.id)
        transit = known.transit if known else None
        if known is None or _gateway_hints(known) != _gateway_hints(router):
            stale.add(router.id)
        if router.id in stale:
            try:
                transit = self._server.fetch_transit(router.id)
            except protocols.RouterFailure as failure:
                LOG.warning("Router %s: %s", router.id, failure)
            else:
                stale.remove(router.id)
        return dataclasses.replace(router, transit=transit)

    def _publish(self, router: model.Router) -> None:
        with self._lock:
            if router.id in self._dropped_during_fetch:
                return
            known = self._routers.get(router.id)
            changed = known is not router and known != router
            self._routers[router.id] = router
        if changed:
            self._listeners.wake_router(router.id)

    def _remove_absent(self, snapshot: protocols.Snapshot) -> None:
        leftovers = set()
        if snapshot.scope is None:
            leftovers = self._listeners.existing()
        with self._lock:
            if snapshot.scope is None:
                here = leftovers.union(self._routers)
            else:
                here = {id_ for id_ in snapshot.scope if id_ in self._routers}
            unwanted = here - snapshot.routers.keys()
            for router_id in unwanted:
                self._routers.pop(router_id, None)
        for router_id in unwanted:
            self._listeners.wake_router(router_id)


def _gateway_hints(router: model.Router) -> object:
    """Give values that change when the server changes the VPN gateway."""
    versions = {c.traffic.version for c in router.enabled_connections}
    return versions, [(each.id, each.external_ips) for each in router.services]
