"""neutron-ovn-vpn-agent, as an oslo.service."""

import logging
import signal
import threading

from oslo_config import cfg
from oslo_service import service

from neutron_vpnaas.agent import meditation
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import rpc
from neutron_vpnaas.agent import runtime
from neutron_vpnaas.agent.ovn import _bfd_watcher
from neutron_vpnaas.agent.ovn import _fence
from neutron_vpnaas.agent.ovn import heartbeat
from neutron_vpnaas.agent.ovn import namespace
from neutron_vpnaas.agent.ovn import ovsdb
from neutron_vpnaas.agent.ovn import switch
from neutron_vpnaas.agent.routed import host as routed_host

LOG = logging.getLogger(__name__)


class OvnVpnAgent(service.ServiceBase):
    def __init__(self, conf: cfg.ConfigOpts, daemon: protocols.Daemon) -> None:
        self._conf = conf
        self._daemon = daemon
        self._runtime: runtime.Runtime | None = None
        self._stopped = threading.Event()

    def start(self) -> None:
        conf = self._conf
        # Before oslo.service 4.9, that library's handler for SIGHUP ends a
        # service that was not forked.
        signal.signal(signal.SIGHUP, lambda *_: self.reset())
        runtime.start_privsep()
        ovsdb.use_poll()
        ovsdb.load_certificates(conf)
        local = ovsdb.connect_local(conf)
        chassis = ovsdb.chassis_name(conf, local)
        hostname = ovsdb.chassis_hostname(local, chassis)
        if hostname and not _is_configured(conf, "host"):
            conf.set_default("host", hostname)
        southbound = ovsdb.connect_southbound(conf, chassis)
        namespaces = namespace.TransitNamespace(
            switch.Switch(
                local, conf.ovs.integration_bridge, conf.ovs_use_veth
            ),
            userspace_esp=conf.strongswan.esp == "userspace",
            observe=self._daemon.observe,
        )
        server = rpc.ServerClient(
            conf.host,
            with_transit=True,
            capabilities=lambda: routed_host.capabilities(conf, self._daemon),
            resync_interval=conf.ipsec.resync_interval,
        )
        machinery = runtime.Runtime(conf, server, namespaces, self._daemon)
        self._runtime, desired = machinery, machinery.fetcher
        fence = _fence.Fence(
            desired, machinery.wake, namespaces.disconnect_all
        )
        namespaces.is_fenced = fence.holds

        def not_ready_reason() -> str | None:
            if pings.hostname() not in (None, conf.host):
                return (
                    f"[DEFAULT] host is {conf.host!r}, but must be "
                    f"{pings.hostname()!r}, the hostname of the chassis"
                )
            if fence.is_closed:
                return "the host is cut off from the other chassis"
            if desired.seconds_unanswered() > conf.rpc_response_timeout:
                return "neutron-server does not answer"
            if not ovsdb.is_connected(local):
                return "the local Open vSwitch database is away"
            return None if self._daemon.is_usable() else "no tunnel can run"

        # Listen before the first fetch, so that no change is missed, and
        # before the heartbeat, which lets the server place routers here.
        rpc.listen(conf.host, machinery)
        pings: heartbeat.ChassisHeartbeat = heartbeat.ChassisHeartbeat(
            southbound, chassis, desired.refresh_all, not_ready_reason
        )
        pings.start()
        _bfd_watcher.BfdWatcher(local, southbound, chassis, fence).start()
        meditation.register(machinery)
        machinery.start()
        LOG.info("The VPN agent is running on chassis %s", chassis)

    def wait(self) -> None:
        self._stopped.wait()

    def stop(self, graceful: bool = False) -> None:
        if self._runtime:
            self._runtime.stop()
        self._stopped.set()

    def reset(self) -> None:
        """Apply the options that can change, and fetch everything anew."""
        try:
            self._conf.mutate_config_files()
        except cfg.Error as error:
            LOG.error("Keeping the old configuration: %s", error)
        if self._runtime:
            self._runtime.fetcher.refresh_all()


def _is_configured(conf: cfg.ConfigOpts, option: str) -> bool:
    found = conf.get_location(option)
    return bool(found and found.location.is_user_controlled)
