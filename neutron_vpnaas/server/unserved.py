"""VPNs without a working agent, so that none will say they are down."""

from collections.abc import Collection

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import notifier
from neutron_vpnaas.server import providers

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
HOPEFUL = (constants.ACTIVE, constants.PENDING_CREATE)


@retried
def mark_down(
    context: Context,
    configured: providers.Providers,
    router_ids: Collection[str] | None = None,
    dead_agents: Collection[str] = (),
    statuses: Collection[str] = HOPEFUL,
) -> None:
    """Look at these routers, or at all, for VPNs that read one of these."""
    query = (
        sa.select(_Service.router_id, _Service.id, _Connection.id)
        .join_from(_Service, _Connection)
        .where(
            _Service.status.in_(statuses) | _Connection.status.in_(statuses)
        )
    )
    if router_ids is not None:
        query = query.where(_Service.router_id.in_(router_ids))
    for driver, is_its_own in configured.with_services():
        served = driver.served_routers(dead_agents)
        is_unserved = _Service.router_id.not_in(served)
        with db_api.CONTEXT_WRITER.using(context) as session:
            rows = session.execute(query.where(is_its_own, is_unserved)).all()
            hosting.set_statuses(
                session,
                {service_id: constants.DOWN for _, service_id, _ in rows},
                {row_id: constants.DOWN for _, _, row_id in rows},
            )
        # An agent that has just got the router then corrects us.
        for router_id in {router_id for router_id, _, _ in rows}:
            notifier.router_changed(context, driver, router_id)
