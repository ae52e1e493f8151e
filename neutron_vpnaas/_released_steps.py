"""Adapters that give the steps of a pass the shapes of earlier releases."""

from collections.abc import Callable
import dataclasses
import math
import pathlib
import time
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent import _site
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.l3 import _routers
from neutron_vpnaas.agent.l3 import namespace as l3_namespace
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.ovn import namespace as ovn_namespace
from neutron_vpnaas.agent.ovn import switch
from neutron_vpnaas.agent.status import tracker


class Reconciler(reconciler.Reconciler):
    def __init__(
        self,
        desired: Any,
        site: _site.Site,
        daemon: protocols.Daemon,
        book: tracker.StatusTracker,
        poll_interval: float,
    ) -> None:
        namespace = _site.as_namespace(site)
        super().__init__(desired, namespace, daemon, book, poll_interval)


class _Site:
    """Runs a namespace's steps in one call, on a recheck timer of its own."""

    def __init__(
        self, namespace: _steps.Namespace, clock: Callable[[], float]
    ) -> None:
        self._namespace = namespace
        self._clock = clock
        self._roles: dict[str, protocols.Role] = {}
        self._recheck_at: dict[str, float] = {}

    def start(self, wake: protocols.Wake) -> None:
        self._namespace.start(wake)

    def role(self, router_id: str) -> protocols.Role:
        # This stays if the read fails.
        self._roles[router_id] = protocols.Role.UNKNOWN
        role = self._roles[router_id] = self._namespace.role(router_id)
        return role

    def ensure(self, router: model.Router) -> protocols.Placement:
        namespace, now = self._namespace, self._clock()
        this = _steps.Pass(
            router,
            self._roles.get(router.id) or self.role(router.id),
            namespace.name(router.id),
            now >= self._recheck_at.get(router.id, -math.inf),
        )
        _steps.ensure(namespace, this)
        if this.recheck:
            self._recheck_at[router.id] = now + _steps.RECHECK_AFTER
        if this.namespace is None:
            return protocols.Placement("", reachable=False)
        return protocols.Placement(
            this.namespace,
            this.reachable,
            this.refused,
            lambda: _steps.after_daemon_restart(namespace, this),
            lambda outcome: namespace.follow(
                dataclasses.replace(this, outcome=outcome)
            ),
        )

    def remove(self, router_id: str) -> None:
        self._roles.pop(router_id, None)
        self._recheck_at.pop(router_id, None)
        _steps.remove(self._namespace, router_id)

    def existing(self) -> set[str]:
        return self._namespace.existing()


class RouterSite(_routers.Routers, _Site):
    def __init__(
        self,
        base: pathlib.Path,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        _routers.Routers.__init__(self, base, userspace_esp, observe, clock)
        _Site.__init__(self, l3_namespace.RouterNamespace(self), clock)

    def after_processing(self, router: Any) -> bool:
        has_moved = super().after_processing(router)
        self._roles.pop(router.router_id, None)
        return has_moved


class TransitSite(_Site):
    def __init__(
        self,
        ports: switch.Switch,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
    ) -> None:
        super().__init__(
            ovn_namespace.TransitNamespace(ports, userspace_esp, observe),
            time.monotonic,
        )

    def role(self, router_id: str) -> protocols.Role:
        return self._namespace.role(router_id)
