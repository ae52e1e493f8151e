"""The last step of a pass, which gives the connections to the IKE daemon."""

import collections
import contextlib
import dataclasses

from neutron_vpnaas import model
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import _rivals


@dataclasses.dataclass
class _Record:
    may_run: bool = True
    # The ids of the connections that the daemon may have got from this agent.
    given: set[str] = dataclasses.field(default_factory=set)
    # Until a pass has succeeded, the daemon may also run connections that it
    # got from an earlier agent.
    is_adopted: bool = False


class DaemonStep:
    def __init__(
        self,
        daemon: protocols.Daemon,
        namespace: _steps.Namespace,
        routing: _steps.Routing,
    ) -> None:
        self._routing = routing
        self._daemon = daemon
        # Checking for a protocol is too slow to repeat in every pass.
        self._keeper = (
            daemon if isinstance(daemon, protocols.KeepsWideSas) else None
        )
        self._namespace = namespace
        self._records = collections.defaultdict[str, _Record](_Record)
        self.rivals = _rivals.Rivals(daemon)

    def starting(
        self, router: model.Router
    ) -> contextlib.AbstractContextManager[None]:
        """Surround the steps that come first, so that they hide the start."""
        if (
            not self._records[router.id].given
            and isinstance(self._daemon, protocols.StartsEarly)
            and router.enabled_connections
            and (namespace := self._namespace.name(router.id))
        ):
            self._records[router.id].may_run = True
            return self._daemon.starting(router.id, namespace)
        return contextlib.nullcontext()

    def ensure(self, this: _steps.Pass) -> None:
        """Run the connections, and have the leak filter follow their SAs."""
        router, record = this.router, self._records[this.router.id]
        self.rivals.renew_replaced(router)
        if router.enabled_connections:
            self._apply(this, record)
        else:
            # If end_unwanted() could not stop the daemon, this fails the pass.
            self.stop(router.id)
        record.given = {each.id for each in router.per_tunnel}
        record.is_adopted = True
        this.router = self.with_revoked(router)
        self._namespace.follow(this)
        this.outcome = self._routing.follow(router, this.outcome)

    def with_revoked(self, router: model.Router) -> model.Router:
        if self._keeper is None:
            return router
        revoked = tuple(self._keeper.revoked(router.id))
        if revoked == router.revoked:
            return router
        return dataclasses.replace(router, revoked=revoked)

    def remove(self, router_id: str) -> None:
        self._stop(router_id)
        self._records.pop(router_id, None)
        self.rivals.forget(router_id)

    def step_down(self, router: model.Router) -> None:
        """Stop the daemon, since another host is to run it."""
        given = self._records[router.id].given
        running = [c for c in router.per_tunnel if c.id in given]
        try:
            self.rivals.step_down(router.id, running)
        finally:
            self.stop(router.id)

    def stop(self, router_id: str) -> None:
        """Stop the daemon, unless it is known to be stopped."""
        record = self._records[router_id]
        if record.may_run:
            self._stop(router_id)
            record.may_run, record.given = False, set()

    def end_unwanted(self, router: model.Router) -> None:
        """End the connections that were disabled or deleted."""
        wanted = {each.id for each in router.per_tunnel}
        if not wanted:
            self.stop(router.id)
        elif not self._records[router.id].given <= wanted:
            try:
                self._routing.keep_only(router)
            finally:
                self._keep_only(router, force=True)

    def end_leftovers(self, router: model.Router) -> None:
        """End the unwanted connections that an earlier agent has started."""
        record = self._records[router.id]
        if record.may_run and not record.is_adopted:
            self._keep_only(router, force=False)

    def _stop(self, router_id: str) -> None:
        try:
            self._routing.close_sessions(router_id)
        finally:
            self._daemon.stop(router_id)
        self._routing.remove(router_id)

    def _keep_only(self, router: model.Router, force: bool) -> None:
        if isinstance(self._daemon, protocols.EndsConnections):
            self._daemon.keep_only(router.id, router.per_tunnel, force)

    def _apply(self, this: _steps.Pass, record: _Record) -> None:
        router = this.router
        record.may_run = True
        self._routing.prepare(this)
        record.given.update(each.id for each in router.per_tunnel)
        connections = [
            c for c in router.enabled_connections if c.id not in this.refused
        ]
        placement = protocols.Placement(
            this.namespace or "",
            this.reachable,
            this.refused,
            mend=lambda: _steps.after_daemon_restart(self._namespace, this),
            active_responders=router.active_responders.union(
                tunnel.id
                for each in connections
                if each.id in router.active_responders
                for tunnel in each.per_tunnel
            ),
        )
        tunnels = [
            tunnel for each in connections for tunnel in each.per_tunnel
        ]
        try:
            this.outcome = self._daemon.apply(router.id, placement, tunnels)
        except Exception:
            up = self._daemon.observe(router.id)
            this.outcome = protocols.Outcome(up, may_have_old_sas=True)
            self._namespace.follow(this)
            raise
