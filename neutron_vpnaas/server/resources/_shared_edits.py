"""Editing a policy, group or certificate, with the connections that use it."""

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from oslo_db import exception as db_errors

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.resources import _change_path
from neutron_vpnaas.server.resources import _connection_rules
from neutron_vpnaas.server.resources import changes
from neutron_vpnaas.server.resources.views import View

# One transaction locks and changes the VPNs of at most this many routers.
MOST_ROUTERS = 500

# It takes the locked row, checks the request, and gives the columns to change.
Edit = Callable[[_change_path.Change, Any], dict[str, Any]]


def update(
    context: Context,
    kind: resources.Kind[Any],
    row_id: str,
    body: View,
    edit: Edit,
) -> View:
    """Apply the edit to every connection, or raise and change nothing."""
    plugin = directory.get_plugin(plugin_constants.VPN)
    configured = plugin.configured_providers
    return _change_path.prepared(
        lambda: _update(context, configured, kind, row_id, body, edit)
    )


@retried
def _update(
    context: Context,
    configured: providers.Providers,
    kind: resources.Kind[Any],
    row_id: str,
    body: View,
    edit: Edit,
) -> View:
    routers: set[str] = set()
    with db_api.CONTEXT_WRITER.using(context) as session:
        resources.get(context, kind, row_id)
        if body.keys() - changes.LABELS:
            routers = usage.routers(session, kind.model, row_id)
    with _change_path.change(
        context,
        configured,
        edited=(kind, row_id),
        routers=routers if len(routers) <= MOST_ROUTERS else (),
    ) as change:
        row = resources.get_to_change(context, kind, row_id)
        values = edit(change, row)
        if not values.keys() - changes.LABELS:
            return change.update(kind, row, values, body)
        if len(routers) > MOST_ROUTERS:
            raise exceptions.VPNEditTooWide(
                total=len(routers), limit=MOST_ROUTERS, kind=kind.name
            )
        if not usage.routers(change.session, kind.model, row_id) <= routers:
            # A connection on another router has come before the lock.
            raise db_errors.RetryRequest(RuntimeError("a router is unlocked"))
        users = usage.connections(change.session, row)
        _check_owners(context, kind, users)
        change.naming = exceptions.naming_connection
        change.around_write.enter_context(
            _checking_users(context, change, row, users)
        )
        return change.update(kind, row, values, body)


def _check_owners(
    context: Context,
    kind: resources.Kind[Any],
    users: list[models.IPsecSiteConnection],
) -> None:
    for each in users:
        if not resources.may_use(context, each.project_id):
            raise exceptions.VPNUsedByOtherProject(
                connection_id=each.id, kind=kind.name
            )


@contextlib.contextmanager
def _checking_users(
    context: Context,
    change: _change_path.Change,
    row: models.Resource,
    users: list[models.IPsecSiteConnection],
) -> Iterator[None]:
    """Check each connection against the row as the block has left it."""
    yield
    admin = context.elevated()
    for each in users:
        service = change.session.get_one(models.VPNService, each.vpnservice_id)
        locked = _connection_rules.Locked.of(admin, change, service)
        values = _connection_rules.values_of(each)
        touched = [
            name for name in usage.references(row) if each[name] == row.id
        ]
        with exceptions.naming_connection(each.id):
            _connection_rules.check(locked, values, touched, is_new_use=False)
