"""Keeping the external addresses of services equal to their port's."""

import collections
from collections.abc import Collection
from collections.abc import Iterator
from collections.abc import Mapping
from typing import Any

from neutron.db import models_v2
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_log import log
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.resources import _change_path

LOG = log.getLogger(__name__)

_Service = models.VPNService
_Address = models_v2.IPAllocation


def of_router(
    session: Session, driver: providers.Driver, router_id: str
) -> dict[str, str | None]:
    """Give the address columns of a new service on the router."""
    ports = driver.public_ports()
    addresses = session.scalars(
        sa.select(_Address.ip_address)
        .join(ports, ports.c.port_id == _Address.port_id)
        .where(ports.c.router_id == router_id)
    ).all()
    return choose(addresses, current={})


def choose(
    addresses: Collection[str], current: Mapping[str, Any]
) -> dict[str, str | None]:
    """Pick one address of each version, and keep one that far ends know."""
    chosen = {}
    for column, is_v6 in (("external_v4_ip", False), ("external_v6_ip", True)):
        options = sorted(ip for ip in addresses if (":" in ip) == is_v6)
        kept = current.get(column)
        chosen[column] = kept if kept in options else next(iter(options), None)
    return chosen


def refresh(
    context: Context,
    configured: providers.Providers,
    router_id: str | None = None,
) -> None:
    """Update the services of one router, or of all, and tell the agents."""
    for driver, among in configured.with_services():
        if router_id:
            among &= _Service.router_id == router_id
        for stale in _stale(context, driver, among):
            this = among & (_Service.router_id == stale)
            _store(context, configured, driver, stale, this)


@retried
def _stale(
    context: Context, driver: providers.Driver, among: sa.ColumnElement[bool]
) -> set[str]:
    with db_api.CONTEXT_WRITER.using(context) as session:
        return {router for router, _, _ in _updates(session, driver, among)}


@retried
def _store(
    context: Context,
    configured: providers.Providers,
    driver: providers.Driver,
    router_id: str,
    among: sa.ColumnElement[bool],
) -> None:
    with (
        _change_path.change(
            context, configured, routers=[router_id]
        ) as change,
        change.writing(may_refuse=False),
    ):
        for _, service_id, chosen in _updates(change.session, driver, among):
            LOG.info("Router %s: its VPN address changed", router_id)
            change.notify(service_id, router_id)
            change.session.execute(
                sa.update(_Service).filter_by(id=service_id).values(chosen)
            )


def _updates(
    session: Session, driver: providers.Driver, among: sa.ColumnElement[bool]
) -> Iterator[tuple[str, str, dict[str, str | None]]]:
    """Yield the router, the id and the new addresses of outdated services."""
    ports = driver.public_ports()
    query = (
        sa.select(
            _Service.id,
            _Service.router_id,
            _Service.external_v4_ip,
            _Service.external_v6_ip,
            _Address.ip_address,
        )
        # Without its gateway a service has no address, and so no tunnel.
        .outerjoin(ports, ports.c.router_id == _Service.router_id)
        .outerjoin(_Address, _Address.port_id == ports.c.port_id)
        .where(among)
    )
    on_port = collections.defaultdict[tuple[Any, ...], list[str]](list)
    for *service, address in session.execute(query):
        on_port[tuple(service)] += [address] if address else []
    for (service_id, router_id, v4, v6), addresses in on_port.items():
        current = {"external_v4_ip": v4, "external_v6_ip": v6}
        if (chosen := choose(addresses, current)) != current:
            yield router_id, service_id, chosen
