"""What the agents of both profiles call."""

from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_log import log
import oslo_messaging

from neutron_vpnaas import constants
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import providers
from neutron_vpnaas.server import replies
from neutron_vpnaas.server import status as statuses

LOG = log.getLogger(__name__)


class Endpoint:
    """Every public method can be called over the wire."""

    target = oslo_messaging.Target(version=constants.RPC_VERSION)

    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    @retried
    def get_vpn_services_on_host(
        self, context: Context, host: str
    ) -> list[dict[str, Any]]:
        """All that the host has to run, whichever project is asking."""
        context = context.elevated()
        services = []
        for driver, is_its_own in self._providers.with_services():
            routers = driver.routers_on(context, host)
            with db_api.CONTEXT_WRITER.using(context) as session:
                tunnels = hosting.tunnels(
                    session,
                    models.VPNService.router_id.in_(routers) & is_its_own,
                )
            reply = replies.build(tunnels, driver.check_networks)
            if reply.broken:
                _mark_broken(context, reply)
            services += reply.services
        return services

    @retried
    def update_status(self, context: Context, status: object) -> None:
        report = statuses.by_service(status)
        with db_api.CONTEXT_WRITER.using(context) as session:
            stored = hosting.statuses(session, report.keys())
            changes = statuses.after_report(report, stored)
            hosting.set_statuses(
                session, changes.services, changes.connections
            )


def _mark_broken(context: Context, reply: replies.Reply) -> None:
    changes = statuses.after_reply(reply)
    for tunnel, reason in reply.broken:
        connection_id = tunnel.connection["id"]
        LOG.log(
            log.WARNING if connection_id in changes.connections else log.DEBUG,
            "Router %s: VPN connection %s cannot run: %s",
            tunnel.service["router_id"],
            connection_id,
            reason,
        )
    with db_api.CONTEXT_WRITER.using(context) as session:
        hosting.set_statuses(session, changes.services, changes.connections)
