"""The vpnaas extension of Neutron's L3 agent.

An exception in a hook would fail Neutron's own work on the router, and a
wait would hold that work up. So the hooks take note, queue and return. Only a
router that arrives or leaves waits for us, and for a bounded time.
"""

from collections.abc import Callable
from collections.abc import Mapping
import functools
import logging
import pathlib
from typing import Any

from neutron.agent.linux import ip_lib
from neutron_lib import constants
from neutron_lib.agent import l3_extension
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources
from oslo_config import cfg

from neutron_vpnaas.agent import _startup
from neutron_vpnaas.agent import meditation
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import rpc
from neutron_vpnaas.agent import runtime
from neutron_vpnaas.agent.daemons import _no_daemon
from neutron_vpnaas.agent.l3 import _router_info
from neutron_vpnaas.agent.l3 import _routers
from neutron_vpnaas.agent.l3 import namespace
from neutron_vpnaas.agent.routed import host as routed_host
from neutron_vpnaas.conf import agent as options

LOG = logging.getLogger(__name__)

Data = Mapping[str, Any]

REMOVAL_TIMEOUT = 10.0
_ARRIVAL_TIMEOUT = 10.0
_COMPUTE_MODES = (
    constants.L3_AGENT_MODE_DVR,
    constants.L3_AGENT_MODE_DVR_NO_EXTERNAL,
)


def _never_fails(hook: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(hook)
    def shielded(self: "VpnExtension", *args: Any, **kwargs: Any) -> None:
        try:
            if self.is_running:
                hook(self, *args, **kwargs)
        except Exception:
            LOG.exception("The VPN extension failed in %s", hook.__name__)

    return shielded


class VpnExtension(l3_extension.L3AgentExtension):
    is_running = False

    def consume_api(self, agent_api: Any) -> None:
        self._agent = agent_api

    def initialize(self, connection: object, driver_type: str) -> None:
        # An exception here would keep the L3 agent from starting.
        try:
            self._start(cfg.CONF)
        except Exception as error:
            LOG.error(
                "No VPN will run on this agent: %s",
                error,
                exc_info=not isinstance(error, protocols.Failure | cfg.Error),
            )

    def _start(self, conf: cfg.ConfigOpts) -> None:
        options.register_l3_options(conf)
        self._routers = _routers.Routers(
            pathlib.Path(conf.ipsec.config_base_dir),
            userspace_esp=conf.strongswan.esp == "userspace",
            observe=lambda router_id: daemon.observe(router_id),
        )
        # Subscribe first. If anything below fails, the daemons of the last run
        # live on, and without the exemptions NAT sends their traffic in clear.
        for event in (events.BEFORE_CREATE, events.BEFORE_UPDATE):
            registry.subscribe(
                self._before_processing, resources.ROUTER, event
            )
        _startup.require_supported_neutron()
        daemon = _make_daemon(conf)
        server = rpc.ServerClient(
            conf.host,
            with_transit=False,
            forwarding=self._routers.forwarding,
            capabilities=lambda: routed_host.capabilities(conf, daemon),
            resync_interval=conf.ipsec.resync_interval,
        )
        self._runtime = runtime.Runtime(
            conf, server, namespace.RouterNamespace(self._routers), daemon
        )
        self._runtime.on_rival_stepped_down = self._announce_router
        runtime.start_privsep()
        rpc.listen(conf.host, self._runtime)
        meditation.register(self._runtime)
        self._runtime.start()
        self.is_running = True

    @_never_fails
    def add_router(self, context: object, data: Data) -> None:
        self._follow(data["id"])

    @_never_fails
    def update_router(self, context: object, data: Data) -> None:
        self._follow(data["id"])

    @_never_fails
    def ha_state_change(self, context: object, data: Data) -> None:
        self._follow_vrrp(data["router_id"])

    @_never_fails
    def _before_state_change(self, router_id: str, state: str) -> None:
        """Act on keepalived's word, which Neutron holds back for seconds."""
        if record := self._routers.get(router_id):
            record.is_promoted = state == "primary"
            self._follow_vrrp(router_id)

    @_never_fails
    def _announce_router(self, router_id: str) -> None:
        """Send gratuitous ARPs, which keepalived may omit when a split heals.

        Until then, switches send the VMs' packets to the former primary.
        """
        record = self._routers.get(router_id)
        if not (record and record.gateway):
            return
        if getattr(record.info, "ha_state", None) == "primary":
            for device, address in _router_info.inner_addresses(record.info):
                ip_lib.send_ip_addr_adv_notif(
                    record.gateway, device, address, 1, log_exception=False
                )

    def _follow_vrrp(self, router_id: str) -> None:
        self._runtime.wake(router_id)
        if self._runtime.fetcher.get(router_id):
            # Fetch the statuses that the other host has reported meanwhile.
            self._runtime.fetcher.refresh(router_id)

    @_never_fails
    def delete_router(self, context: object, data: Data) -> None:
        router_id = data["id"]
        had_vpn = self._runtime.fetcher.get(router_id) is not None
        self._routers.forget(router_id)
        # Neutron deletes the namespace as soon as we return.
        if not self._runtime.remove(router_id, REMOVAL_TIMEOUT):
            LOG.warning("Router %s: its VPN is still being removed", router_id)
        if had_vpn:
            # A fetch lets the server notice that no host has the router.
            self._runtime.fetcher.refresh(router_id)

    def update_network(self, context: object, data: Data) -> None:
        """Do nothing, since Neutron also updates the network's routers."""

    def _before_processing(self, *_: object, payload: Any) -> None:
        info = payload.states[0]
        try:
            # The ha_state of a new router cannot be read yet.
            if info.router.get("ha"):
                _call_first(
                    info.agent,
                    "enqueue_state_change",
                    self._before_state_change,
                )
            if self._routers.before_processing(info) and self.is_running:
                self._runtime.wake(info.router_id)
                self._runtime.fetcher.refresh(info.router_id)
                # Neutron has no event between making a namespace and
                # connecting it to the external network, so we wait in the two
                # methods that connect one. The second is for the snat
                # namespace of a gateway that moves here.
                for method in ("process_external", "external_gateway_added"):
                    hook = functools.partial(
                        self._await_leak_filter, info, method
                    )
                    _call_first(info, method, hook)
        except Exception:
            LOG.exception("The VPN extension failed to prepare a router")

    @_never_fails
    def _await_leak_filter(
        self, info: Any, method: str, *_: object, **__: object
    ) -> None:
        if not self._routers.is_arriving(info.router_id):
            return
        if method == "external_gateway_added":
            if not _router_info.awaits_snat_namespace(info):
                return
            info.snat_namespace.create()
        if not self._runtime.await_pass(info.router_id, _ARRIVAL_TIMEOUT):
            LOG.warning(
                "Router %s: its leak filter is not ready, so the traffic of "
                "any VPN on it may leave in clear until it is",
                info.router_id,
            )

    def _follow(self, router_id: str) -> None:
        info = self._agent.get_router_info(router_id)
        gateway_moved = self._routers.after_processing(info)
        self._runtime.wake(router_id)
        # The server tells us of new VPNs, but not of routers that move.
        if gateway_moved:
            self._runtime.fetcher.refresh(router_id)


def _make_daemon(conf: cfg.ConfigOpts) -> protocols.Daemon:
    if getattr(conf, "agent_mode", None) in _COMPUTE_MODES:
        return _no_daemon.NoDaemon()
    return _startup.make_daemon(conf, "L3")


def _call_first(owner: Any, method: str, hook: Callable[..., None]) -> None:
    """Have the hook run before each call of the method, with its arguments."""
    original = getattr(owner, method)
    if hasattr(original, "awaits_vpn"):
        return

    @functools.wraps(original)
    def hooked(*args: Any, **kwargs: Any) -> Any:
        hook(*args, **kwargs)
        return original(*args, **kwargs)

    hooked.awaits_vpn = True  # type: ignore[attr-defined]
    setattr(owner, method, hooked)
