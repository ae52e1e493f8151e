"""Taking a report from a host, and what a host's fetch says about statuses."""

from collections.abc import Collection
from collections.abc import Mapping
from typing import Any

from neutron_lib.context import Context
import sqlalchemy as sa

from neutron_vpnaas.db import _agent_hosts
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import models
from neutron_vpnaas.db import statuses
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.status import agent_down
from neutron_vpnaas.server.status import rules
from neutron_vpnaas.server.status import store

_Service = models.VPNService
_Connection = models.IPsecSiteConnection


@retried
def take(
    context: Context,
    configured: providers.Providers,
    host: str,
    report: Mapping[str, Mapping[str, Any]],
) -> None:
    """Store the statuses of the routers that the host has."""
    is_reported = _Service.id.in_(list(report))
    for driver, is_its_own in configured.with_services():
        with store.recording(context) as recorder:
            is_here = _Service.router_id.in_(driver.routers_on(context, host))
            stored = statuses.read(
                recorder.session, is_reported & is_its_own & is_here
            )
            upheld = {
                (router_id, other)
                for router_id, other in rules.contradicted_hosts(
                    report, stored, host
                )
                if other in driver.hosts(context, router_id)
            }
            recorder.store(rules.after_report(report, stored, host, upheld))
            for router_id, other in sorted(upheld):
                _agent_hosts.note_dispute(recorder.session, other, router_id)
            rotated = list(rules.finished_rotations(report, stored))
            _previous_keys.forget(
                recorder.session, [tunnel for _, tunnel in rotated]
            )
        for router_id in {router_id for router_id, _ in rotated}:
            notifier.router_changed(context, driver, router_id)
        # Ask the host that reported ACTIVE to fetch. If it does not, its
        # statuses for that router expire.
        for router_id, other in upheld:
            notifier.ask_to_fetch(context, other, router_id)


@retried
def take_unnamed(
    context: Context, report: Mapping[str, Mapping[str, Any]]
) -> None:
    """Store the statuses of a report that names no host."""
    with store.recording(context) as recorder:
        stored = statuses.read(recorder.session, _Service.id.in_(list(report)))
        recorder.store(rules.after_report(report, stored))


def release(
    context: Context,
    configured: providers.Providers,
    host: str,
    router_ids: Collection[str],
) -> None:
    """Expire what the host has said about routers that it no longer runs."""
    agent_down.expire(
        context,
        configured,
        (_Connection.status_host == host) & _Service.router_id.in_(router_ids),
    )


def release_departed(
    context: Context,
    configured: providers.Providers,
    host: str,
) -> None:
    """Expire what the host has said about routers that have left it."""
    has_left = sa.or_(
        *(
            is_its_own
            & _Service.router_id.not_in(driver.routers_on(context, host))
            for driver, is_its_own in configured.with_services()
        )
    )
    agent_down.expire(
        context, configured, (_Connection.status_host == host) & has_left
    )


@retried
def disown(context: Context, host: str) -> None:
    """Untie the statuses from a host whose agent has been downgraded."""
    with store.recording(context) as recorder:
        found = statuses.read(
            recorder.session, _Connection.status_host == host
        )
        recorder.store(rules.without_source(found))
