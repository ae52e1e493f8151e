"""What we ask of Neutron's own tables.

These read columns rather than call the plugins, which load whole object
trees and would multiply the cost of every request.
"""

from collections.abc import Collection
import dataclasses
import json
from typing import Any

from neutron.db import models_v2
from neutron.db.models import l3 as l3_models
from neutron.db.models import l3_attrs
from neutron_lib import constants
from neutron_lib.context import Context
from neutron_lib.db import model_query
from neutron_lib.exceptions import l3 as l3_errors
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _upsert
from neutron_vpnaas.db import models
from neutron_vpnaas.server.resources import validation

_Router = l3_models.Router
_Subnet = models_v2.Subnet


@dataclasses.dataclass(frozen=True)
class Router:
    id: str
    project_id: str
    external_network_id: str | None
    zone_hints: tuple[str, ...]


def lock_router(session: Session, router_id: str) -> None:
    """Queue behind other changes to the VPNs of the router, if it exists."""
    if session.scalar(
        sa.select(_Router.id).filter_by(id=router_id).with_for_update()
    ):
        _take(session, models.VPNRouterLock, router_id=router_id)


def lock_subnets(
    session: Session, subnet_ids: Collection[str], *, shared: bool = False
) -> Collection[str]:
    """Name those that exist, even if the transaction's snapshot is older."""
    found = session.scalars(
        sa.select(_Subnet.id)
        .where(_Subnet.id.in_(subnet_ids))
        .with_for_update(read=shared)
    ).all()
    for subnet_id in sorted(found):
        _take(session, models.VPNSubnetLock, subnet_id=subnet_id)
    return found


def _take(session: Session, lock: Any, **key: str) -> None:
    """Write the lock's row, since Galera shares only writes between nodes."""
    _upsert.upsert(
        session,
        lock,
        {**key, "times_taken": 1},
        {"times_taken": lock.times_taken + 1},
    )


def router(session: Session, router_id: str) -> Router:
    extra = l3_attrs.RouterExtraAttributes
    port = models_v2.Port
    row = session.execute(
        sa.select(
            _Router.project_id, port.network_id, extra.availability_zone_hints
        )
        .select_from(_Router)
        .outerjoin(port, port.id == _Router.gw_port_id)
        .outerjoin(extra, extra.router_id == _Router.id)
        .where(_Router.id == router_id)
    ).first()
    if row is None:
        raise l3_errors.RouterNotFound(router_id=router_id)
    owner, network_id, hints = row
    return Router(
        router_id, owner, network_id, tuple(json.loads(hints or "[]"))
    )


def router_subnets(
    session: Session, router_id: str
) -> validation.RouterSubnets:
    attachment = l3_models.RouterPort
    address = models_v2.IPAllocation
    rows = session.execute(
        sa.select(_Subnet.id, _Subnet.cidr)
        .join(address, address.subnet_id == _Subnet.id)
        .join(attachment, attachment.port_id == address.port_id)
        .where(
            attachment.router_id == router_id,
            attachment.port_type.in_(constants.ROUTER_INTERFACE_OWNERS),
        )
    )
    return validation.RouterSubnets(router_id, {r[0]: r[1] for r in rows})


def router_addresses(session: Session, router_id: str) -> list[str]:
    """Give the addresses of all the router's ports, the HA ones included."""
    attachment = l3_models.RouterPort
    address = models_v2.IPAllocation
    query = (
        sa.select(address.ip_address)
        .join(attachment, attachment.port_id == address.port_id)
        .where(attachment.router_id == router_id)
    )
    return list(session.scalars(query))


def is_attached(session: Session, port_id: str) -> bool:
    """Say whether a router has the port, whatever its device fields say."""
    attached = sa.exists().where(l3_models.RouterPort.port_id == port_id)
    return bool(session.scalar(sa.select(attached)))


def visible_subnets(context: Context, subnet_ids: Collection[str]) -> set[str]:
    query = model_query.query_with_hooks(context, _Subnet, field="id")
    return {row[0] for row in query.filter(_Subnet.id.in_(subnet_ids))}
