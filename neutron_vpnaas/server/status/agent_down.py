"""Marking connections DOWN when no live agent is left to report on them."""

from collections.abc import Collection

from neutron_lib.context import Context
import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas.db import models
from neutron_vpnaas.db import statuses
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.status import rules
from neutron_vpnaas.server.status import store

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
_IS_PENDING = (_Service.status == constants.PENDING_CREATE) | (
    _Connection.status == constants.PENDING_CREATE
)
_IS_UNMARKED = (_Connection.status_reason == Cause.HOST_FAILED.code) | (
    (_Connection.status != constants.ERROR)
    & (
        (_Connection.status != constants.DOWN)
        | _Connection.status_reason.is_distinct_from(Cause.NO_AGENT.code)
    )
)


@retried
def mark_down(
    context: Context,
    configured: providers.Providers,
    router_ids: Collection[str] | None = None,
    dead_agents: Collection[str] = (),
    only_pending: bool = False,
) -> None:
    """Mark those of these routers, or of all, that no live agent hosts."""
    is_active = _Service.status == constants.ACTIVE
    due = _IS_PENDING if only_pending else _IS_UNMARKED | is_active
    if router_ids is not None:
        due &= _Service.router_id.in_(router_ids)
    for driver, is_its_own in configured.with_services():
        served = driver.served_routers(dead_agents)
        is_unserved = _Service.router_id.not_in(served)
        _mark(context, driver, due & is_its_own & is_unserved)


@retried
def expire(
    context: Context,
    configured: providers.Providers,
    among: sa.ColumnElement[bool],
) -> None:
    """Mark the matching connections, whose host no longer confirms them."""
    for driver, is_its_own in configured.with_services():
        _mark(context, driver, among & is_its_own)


def _mark(
    context: Context, driver: providers.Driver, among: sa.ColumnElement[bool]
) -> None:
    with store.recording(context) as recorder:
        found = statuses.read(recorder.session, among)
        still_up = statuses.with_other_active(recorder.session, found)
        recorder.store(rules.without_agent(found, still_up))
    # An agent that does run the router then fetches it, and corrects us.
    for router_id in {service.router_id for service in found.values()}:
        notifier.router_changed(context, driver, router_id)
