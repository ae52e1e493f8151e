"""Keeping up with the changes that no VPN request makes."""

from typing import Any

from neutron import worker
from neutron_lib import constants as neutron_constants
from neutron_lib import context as neutron_context
from neutron_lib.callbacks import events
from neutron_lib.callbacks import resources
from oslo_config import cfg
from oslo_log import log

from neutron_vpnaas.server import guards
from neutron_vpnaas.server import l3
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import peer_names
from neutron_vpnaas.server.addresses import public_addresses
from neutron_vpnaas.server.status import agent_down
from neutron_vpnaas.server.status import control_plane

LOG = log.getLogger(__name__)

_PUBLIC_PORT_OWNERS = (
    neutron_constants.DEVICE_OWNER_ROUTER_GW,
    neutron_constants.DEVICE_OWNER_VPN_ROUTER_GW,
)
_CHORES = (public_addresses.refresh, agent_down.mark_down, peer_names.refresh)


def follow_ports(configured: providers.Providers) -> None:
    def follow(payload: Any) -> None:
        before, port = payload.states
        if (
            port["device_owner"] in _PUBLIC_PORT_OWNERS
            and before["fixed_ips"] != port["fixed_ips"]
        ):
            public_addresses.refresh(
                payload.context, configured, port["device_id"]
            )

    guards.on(resources.PORT, events.AFTER_UPDATE, follow)


def chores(configured: providers.Providers) -> worker.PeriodicWorker:
    """Catch up with the changes that raise no event."""

    def run() -> None:
        context = neutron_context.get_admin_context()
        for chore in _CHORES:
            try:
                chore(context, configured)
            except Exception:
                # An exception would end the timer for good.
                LOG.exception("VPN housekeeping failed")

    interval = cfg.CONF.vpnaas.housekeeping_interval
    return worker.PeriodicWorker(run, interval, 0, desc="VPN housekeeping")


def l3_agent_check(configured: providers.Providers) -> worker.PeriodicWorker:
    probe = control_plane.ControlPlane.configured(control_plane.report_nothing)

    def run() -> None:
        context = neutron_context.get_admin_context()
        try:
            if probe.is_settled() and (dead := l3.dead_agents(context)):
                agent_down.mark_down(context, configured, None, dead)
        except Exception:
            LOG.exception("Cannot check the L3 agents of VPNs")

    interval = control_plane.probe_interval()
    return worker.PeriodicWorker(run, interval, 0, desc="VPN agent check")
