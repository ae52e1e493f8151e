"""What the agents of both profiles call."""

from collections.abc import Sequence
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log
import oslo_messaging
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db import statuses
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.status import agent_down
from neutron_vpnaas.server.status import rules as decisions
from neutron_vpnaas.server.status import store

LOG = log.getLogger(__name__)

_Service = models.VPNService


class Endpoint:
    """Every public method can be called over the wire."""

    target = oslo_messaging.Target(version=constants.RPC_VERSION_SYNC)

    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    def get_vpn_services_on_host(
        self, context: Context, host: str
    ) -> list[dict[str, Any]]:
        """All that the host has to run, whichever project is asking."""
        return self.sync(context, host)["services"]

    def get_vpn_services_on_routers(
        self, context: Context, host: str, router_ids: list[str]
    ) -> list[dict[str, Any]]:
        """The part of that which is on these routers. It places none."""
        return self.sync(context, host, router_ids)["services"]

    def sync(
        self,
        context: Context,
        host: str,
        router_ids: list[str] | None = None,
        forwarding: Sequence[str] = (),
    ) -> dict[str, list[dict[str, Any]]]:
        """Give the services to run, and the subnets of other connections.

        `forwarding` names the L3 routers that have a namespace on the host.
        The host must filter their traffic even if it runs no tunnel for them.
        """
        context = context.elevated()
        among: sa.ColumnElement[bool] = sa.true()
        if router_ids is None:
            for driver, _ in self._providers.with_services():
                driver.offer_routers(context, host)
        else:
            among = _Service.router_id.in_(router_ids)
        services, withheld = self._read(context, host, among, forwarding)
        # An agent also asks about a router that has just been taken from it.
        served = {service["router_id"] for service in services}
        if absent := set(router_ids or ()) - served:
            agent_down.mark_down(context, self._providers, absent)
        return {"services": services, "withheld": withheld}

    @retried
    def _read(
        self,
        context: Context,
        host: str,
        among: sa.ColumnElement[bool],
        forwarding: Sequence[str],
    ) -> tuple[list[dict[str, Any]], list[dict[str, Any]]]:
        services: list[dict[str, Any]] = []
        withheld: list[hosting.Subnets] = []
        for driver, is_its_own in self._providers.with_services():
            is_here = _Service.router_id.in_(driver.routers_on(context, host))
            # A replica may lag behind the cast that caused this call.
            with db_api.CONTEXT_WRITER.using(context) as session:
                tunnels = hosting.connections(
                    session, is_here & is_its_own & among
                )
                reply = replies.build(
                    tunnels,
                    driver.check_networks,
                    not cfg.CONF.vpnaas.lenient_adopted_connections,
                )
                withheld += _left_out(session, reply, is_its_own, forwarding)
            if reply.broken:
                _mark_broken(context, reply)
            services += reply.services
        return services, list(map(replies.withheld, withheld))

    @retried
    def update_status(self, context: Context, status: object) -> None:
        report = decisions.by_service(status)
        with store.recording(context) as recorder:
            stored = statuses.read(
                recorder.session, _Service.id.in_(list(report))
            )
            recorder.store(decisions.after_report(report, stored))


def _left_out(
    session: Session,
    reply: replies.Reply,
    among: sa.ColumnElement[bool],
    forwarding: Sequence[str],
) -> list[hosting.Subnets]:
    """Give the connections that the reply lacks, of the host's routers."""
    served = {service["router_id"] for service in reply.services}
    in_part = served & {each.service["router_id"] for each, _ in reply.broken}
    if not (router_ids := in_part | (set(forwarding) - served)):
        return []
    sent = {
        connection["id"]
        for service in reply.services
        for connection in service["ipsec_site_connections"]
    }
    found = hosting.subnets(
        session, among & _Service.router_id.in_(router_ids)
    )
    return [each for each in found if each.connection_id not in sent]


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
    with store.recording(context) as recorder:
        recorder.store(changes)
