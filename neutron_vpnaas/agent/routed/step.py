"""The work of a pass for route-based connections, around the IKE daemon's."""

import pathlib

from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.routed import _bird_events
from neutron_vpnaas.agent.routed import _layout
from neutron_vpnaas.agent.routed import _listing
from neutron_vpnaas.agent.routed import _router
from neutron_vpnaas.agent.routed import host


class RoutedStep:
    """It does nothing for a router that has no route-based connection."""

    def __init__(self, conf: cfg.ConfigOpts, daemon: protocols.Daemon) -> None:
        self._conf, self._daemon = conf, daemon
        base = pathlib.Path(conf.ipsec.config_base_dir).absolute()
        self._base = base / "routed"
        self._watcher = _bird_events.Watcher()
        self._routers: dict[str, _router.Router] = {}

    def start(self, wake: protocols.Wake) -> None:
        self._watcher.wake = wake

    def prepare(self, this: _steps.Pass) -> None:
        if _layout.routed(this.router):
            offered = host.capabilities(self._conf, self._daemon)
            refusals = _layout.refusals(this.router, offered)
            this.refused = {**dict(refusals), **this.refused}
            self._get(this.router.id).prepare(this)

    def follow(
        self, router: model.Router, outcome: protocols.Outcome
    ) -> protocols.Outcome:
        if _layout.routed(router):
            return self._get(router.id).follow(outcome)
        if not outcome.may_have_old_sas:
            self.remove(router.id)
        return outcome

    def keep_only(self, router: model.Router) -> None:
        if known := self._routers.get(router.id):
            known.keep_only({each.id for each in router.per_tunnel})

    def close_sessions(self, router_id: str) -> None:
        if self._has(router_id):
            self._get(router_id).bird.stop()

    def remove(self, router_id: str) -> None:
        if self._has(router_id):
            self._get(router_id).remove()
            del self._routers[router_id]

    def existing(self) -> set[str]:
        return statedir.router_ids(self._base)

    def routes(
        self, router_id: str, connection: model.SiteConnection
    ) -> _listing.Listing:
        """List what BGP has learned and announced. This may overlap a pass."""
        routing = connection.routing
        if not (routing and routing.bgp and connection.enabled):
            return _listing.empty()
        if not (router := self._routers.get(router_id)):
            raise protocols.Failure("BIRD has not started yet")
        with _failures.as_failure("BIRD"), router.bird.control() as control:
            return _listing.of(connection, routing, control.ask)

    def _has(self, router_id: str) -> bool:
        return router_id in self._routers or (self._base / router_id).exists()

    def _get(self, router_id: str) -> _router.Router:
        if router_id not in self._routers:
            self._routers[router_id] = _router.Router(
                statedir.RouterFolder(self._base, router_id),
                self._watcher,
                self._conf.strongswan.esp == "userspace",
            )
        return self._routers[router_id]
