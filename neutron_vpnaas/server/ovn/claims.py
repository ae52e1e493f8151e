"""One request at a time builds or removes a router's VPN gateway.

That work is a series of calls to Neutron, which cannot share a transaction.
So the gateway's row serves as the lock: it is held while its status is
pending.
"""

from neutron_lib import constants
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
import sqlalchemy as sa
import tenacity

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts

# Below the 60 s after which load balancers usually give up on a request.
_WAIT_SECONDS = 45
_HELD = (constants.PENDING_CREATE, constants.PENDING_DELETE)


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(exceptions.VPNGatewayNotReady),
    wait=tenacity.wait_random(0.1, 0.4),
    stop=tenacity.stop_after_delay(_WAIT_SECONDS),
    reraise=True,
)
@retried
def acquire(context: Context, router_id: str, project_id: str | None) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        neutron_facts.lock_router(session, router_id)
        gateway = bindings.gateway(session, router_id)
        if gateway is None:
            router = neutron_facts.router(session, router_id)
            gateway = models.VPNExtGW(
                router_id=router_id, project_id=project_id or router.project_id
            )
            session.add(gateway)
        elif gateway.status in _HELD:
            raise exceptions.VPNGatewayNotReady(router_id=router_id)
        gateway.status = constants.PENDING_CREATE


@retried
def record(context: Context, router_id: str, **columns: str | None) -> None:
    """Update the row. A status that is not pending releases it."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        session.execute(
            sa.update(models.VPNExtGW)
            .filter_by(router_id=router_id)
            .values(columns)
        )


@retried
def forget(context: Context, router_id: str) -> None:
    """Delete the row, and the router's agent binding with it."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        neutron_facts.lock_router(session, router_id)
        bindings.unbind(session, router_id)
        session.execute(
            sa.delete(models.VPNExtGW).filter_by(router_id=router_id)
        )
