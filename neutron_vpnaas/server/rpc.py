"""What the agents of both profiles call."""

from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log
import oslo_messaging
import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db import statuses
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import providers
from neutron_vpnaas.server import replies
from neutron_vpnaas.server import status as decisions
from neutron_vpnaas.server import status_log
from neutron_vpnaas.server import unserved

LOG = log.getLogger(__name__)

_Service = models.VPNService


class Endpoint:
    """Every public method can be called over the wire."""

    target = oslo_messaging.Target(version=constants.RPC_VERSION_BY_ROUTER)

    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    def get_vpn_services_on_host(
        self, context: Context, host: str
    ) -> list[dict[str, Any]]:
        """All that the host has to run, whichever project is asking."""
        context = context.elevated()
        for driver, _ in self._providers.with_services():
            driver.offer_routers(context, host)
        return self._services(context, host, sa.true())

    def get_vpn_services_on_routers(
        self, context: Context, host: str, router_ids: list[str]
    ) -> list[dict[str, Any]]:
        """The part of that which is on these routers. It places none."""
        asked_for = _Service.router_id.in_(router_ids)
        context = context.elevated()
        services = self._services(context, host, asked_for)
        # An agent also asks about a router that has just been taken from it.
        if absent := set(router_ids) - {s["router_id"] for s in services}:
            unserved.mark_down(context, self._providers, absent)
        return services

    @retried
    def _services(
        self, context: Context, host: str, among: sa.ColumnElement[bool]
    ) -> list[dict[str, Any]]:
        services = []
        for driver, is_its_own in self._providers.with_services():
            is_here = _Service.router_id.in_(driver.routers_on(context, host))
            # A replica may lag behind the cast that caused this call.
            with db_api.CONTEXT_WRITER.using(context) as session:
                tunnels = hosting.tunnels(
                    session, is_here & is_its_own & among
                )
            reply = replies.build(
                tunnels,
                driver.check_networks,
                all_strict=not cfg.CONF.vpnaas.lenient_adopted_connections,
            )
            if reply.broken:
                _mark_broken(context, reply)
            services += reply.services
        return services

    @retried
    def update_status(self, context: Context, status: object) -> None:
        report = decisions.by_service(status)
        with status_log.recording(context) as recorder:
            stored = statuses.read(
                recorder.session, _Service.id.in_(list(report))
            )
            recorder.store(decisions.after_report(report, stored))


def _mark_broken(context: Context, reply: replies.Reply) -> None:
    changes = decisions.after_reply(reply)
    for tunnel, reason in reply.broken:
        connection_id = tunnel.connection["id"]
        LOG.log(
            log.WARNING if connection_id in changes.connections else log.DEBUG,
            "Router %s: VPN connection %s cannot run: %s",
            tunnel.service["router_id"],
            connection_id,
            reason,
        )
    with status_log.recording(context) as recorder:
        recorder.store(changes)
