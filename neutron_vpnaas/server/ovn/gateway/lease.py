"""One request at a time builds or removes a router's VPN gateway.

That work is a series of calls to Neutron, which cannot share a transaction.
So the gateway's row serves as the lock: it is held while its status is
pending, unless the holder has been silent for so long that it must be dead.
The row names the request that took it last, and only that one may write to it.
"""

import datetime

from neutron_lib import constants
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import vpn as errors
from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session
import tenacity

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts

# This is below the 60 s after which load balancers usually give up.
_WAIT_SECONDS = 45
# This is above the three minutes for which Neutron may retry a single step.
_LEASE = datetime.timedelta(minutes=5)
_PENDING = (constants.PENDING_CREATE, constants.PENDING_DELETE)
_Gateway = models.VPNExtGW


@tenacity.retry(
    retry=tenacity.retry_if_exception_type(exceptions.VPNGatewayNotReady),
    wait=tenacity.wait_random(0.1, 0.4),
    stop=tenacity.stop_after_delay(_WAIT_SECONDS),
    reraise=True,
)
def acquire(context: Context, router_id: str, project_id: str | None) -> None:
    """Take the lease, after waiting for its holder if need be."""
    try_acquire(context, router_id, project_id)


@retried
def try_acquire(
    context: Context, router_id: str, project_id: str | None
) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        neutron_facts.lock_router(session, router_id)
        gateway = bindings.gateway(session, router_id)
        if gateway is None:
            router = neutron_facts.router(session, router_id)
            # Only a new service names a project. Its router may have lost the
            # gateway to a deletion, which this row would then fail.
            if project_id and not router.external_network_id:
                raise errors.RouterIsNotExternal(router_id=router_id)
            gateway = _Gateway(
                router_id=router_id, project_id=project_id or router.project_id
            )
            session.add(gateway)
        elif _is_held(gateway):
            raise exceptions.VPNGatewayNotReady(router_id=router_id)
        gateway.status = constants.PENDING_CREATE
        gateway.claimed_at = timeutils.utcnow()
        gateway.claimed_by = context.request_id


def _is_held(gateway: models.VPNExtGW) -> bool:
    return (
        gateway.status in _PENDING
        and gateway.claimed_at is not None
        and timeutils.utcnow() - gateway.claimed_at < _LEASE
    )


@retried
def abandoned(context: Context) -> list[str]:
    """Name the routers whose gateway is unfinished or unused, and free."""
    in_use = sa.exists().where(
        models.VPNService.router_id == _Gateway.router_id
    )
    query = sa.select(_Gateway).where(_Gateway.status.in_(_PENDING) | ~in_use)
    with db_api.CONTEXT_WRITER.using(context) as session:
        gateways = session.scalars(query)
        return [each.router_id for each in gateways if not _is_held(each)]


@retried
def record(context: Context, router_id: str, **columns: str | None) -> None:
    """Update the row and renew the lease, or end it with a final status."""
    keeps = columns.get("status", constants.PENDING_CREATE) in _PENDING
    with db_api.CONTEXT_WRITER.using(context) as session:
        _check_holder(context, session, router_id)
        session.execute(
            sa.update(_Gateway)
            .filter_by(router_id=router_id)
            .values(
                **columns, claimed_at=timeutils.utcnow() if keeps else None
            )
        )


@retried
def forget(context: Context, router_id: str) -> None:
    """Delete the row, and the router's agent binding with it."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        neutron_facts.lock_router(session, router_id)
        _check_holder(context, session, router_id)
        bindings.unbind(session, router_id)
        session.execute(sa.delete(_Gateway).filter_by(router_id=router_id))


def _check_holder(context: Context, session: Session, router_id: str) -> None:
    """Stop a request that stalled for so long that another took its lease."""
    row = session.execute(
        sa.select(_Gateway.claimed_by)
        .filter_by(router_id=router_id)
        .with_for_update()
    ).first()
    if row is None or row.claimed_by not in (None, context.request_id):
        raise exceptions.VPNGatewayNotReady(router_id=router_id)
