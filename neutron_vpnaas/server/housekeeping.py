"""Keeping up with the changes that no VPN request makes."""

from collections.abc import Callable
from typing import Any

from neutron import worker
from neutron_lib import constants as neutron_constants
from neutron_lib import context as neutron_context
from neutron_lib.callbacks import events
from neutron_lib.callbacks import resources
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log

from neutron_vpnaas.db import _chores
from neutron_vpnaas.db import _history
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import _statistics
from neutron_vpnaas.server import guards
from neutron_vpnaas.server import l3
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import peer_names
from neutron_vpnaas.server.addresses import public_addresses
from neutron_vpnaas.server.monitoring import _usage
from neutron_vpnaas.server.resources import _certificates
from neutron_vpnaas.server.status import _announcements
from neutron_vpnaas.server.status import _expiry
from neutron_vpnaas.server.status import agent_down
from neutron_vpnaas.server.status import control_plane

LOG = log.getLogger(__name__)

_PRUNING_INTERVAL = 600
_PUBLIC_PORT_OWNERS = (
    neutron_constants.DEVICE_OWNER_ROUTER_GW,
    neutron_constants.DEVICE_OWNER_VPN_ROUTER_GW,
)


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
    return _timer(
        "VPN housekeeping",
        cfg.CONF.vpnaas.housekeeping_interval,
        lambda context: public_addresses.refresh(context, configured),
        lambda context: agent_down.mark_down(context, configured),
        _forget_expired_keys,
        _certificates.announce_expiries,
        _follow_statuses,
        _prune,
        _usage.announce,
    )


def _forget_expired_keys(context: Context) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        _previous_keys.forget_expired(session)


def _follow_statuses(context: Context) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        _statistics.follow_statuses(session)


def _prune(context: Context) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        if not _chores.claim(session, "pruning", _PRUNING_INTERVAL):
            return
        for connection_id in _statistics.left_over(session):
            _statistics.forget(session, connection_id)
        overgrown = _history.overgrown(session)
    # A transaction for each keeps the reports of the others from waiting.
    for connection_id in overgrown:
        with db_api.CONTEXT_WRITER.using(context) as session:
            _history.prune(session, connection_id)


def peer_name_check(configured: providers.Providers) -> worker.PeriodicWorker:
    """Resolve peer names on a timer of their own, since DNS can be slow."""
    backoff = peer_names.Backoff()
    return _timer(
        "VPN peer names",
        cfg.CONF.vpnaas.housekeeping_interval,
        lambda context: peer_names.refresh(context, configured, backoff),
    )


def status_notifications() -> worker.PeriodicWorker:
    """Send on a timer of its own, since it waits for a broker that is down."""
    return _timer(
        "VPN notifications", _announcements.INTERVAL, _announcements.send
    )


def l3_agent_check(configured: providers.Providers) -> worker.PeriodicWorker:
    probe = control_plane.ControlPlane.configured(control_plane.report_nothing)
    expiry = _expiry.Expiry(configured)

    def check(context: Context) -> None:
        if probe.is_settled():
            expiry.run(context, l3.dead_agent_hosts(context))

    return _timer("VPN agent check", control_plane.probe_interval(), check)


def _timer(
    title: str, interval: int, *jobs: Callable[[Context], None]
) -> worker.PeriodicWorker:
    def run() -> None:
        for job in jobs:
            try:
                job(neutron_context.get_admin_context())
            except Exception:
                # An exception would end the timer for good.
                LOG.exception("%s failed", title)

    return worker.PeriodicWorker(run, interval, 0, desc=title)
