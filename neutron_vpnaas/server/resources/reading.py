"""The plugin's show, list and count methods, alike for every resource."""

from collections.abc import Callable
from collections.abc import Collection
from typing import Any

from neutron import policy
from neutron_lib import exceptions
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_db import exception as db_errors
import sqlalchemy as sa

from neutron_vpnaas import policies
from neutron_vpnaas.db import resources
from neutron_vpnaas.db.resources import Filters
from neutron_vpnaas.db.resources import Kind
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server.resources import _access
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

Fields = Collection[str] | None

# A match would confirm a guess.
_GUARDED_FILTERS = {"psk": policies.SEE_KEY, "host": policies.SEE_HOSTS}


def show(kind: Kind[Any]) -> Callable[..., View]:
    @retried
    def method(
        self: object, context: Context, row_id: str, fields: Fields = None
    ) -> View:
        reader = _access.for_reading(context)
        with db_api.CONTEXT_READER.using(reader):
            row = resources.get(reader, kind, row_id)
            view = views.render(kind, row, fields)
        _access.hide_keys(context, [view])
        return view

    return method


def listing(kind: Kind[Any]) -> Callable[..., list[View]]:
    @retried
    def method(
        self: object,
        context: Context,
        filters: Filters | None = None,
        fields: Fields = None,
        **paging: Any,
    ) -> list[View]:
        reader = _access.for_reading(context)
        own = {
            "project_id": context.project_id,
            "tenant_id": context.project_id,
        }
        for name in _GUARDED_FILTERS.keys() & (filters or {}):
            policy.enforce(context, _GUARDED_FILTERS[name], own)
        if filters and "psk" in filters:
            filters = _among_visible_keys(context, filters)
        try:
            with db_api.CONTEXT_READER.using(reader):
                rows = resources.page(reader, kind, filters, **paging)
                shown = [views.render(kind, row, fields) for row in rows]
        except (db_errors.DBError, sa.exc.OperationalError) as error:
            if "Illegal mix of collations" not in str(error):
                raise
            raise exceptions.InvalidInput(
                error_message="a filter holds a character that this cloud's "
                "database cannot store"
            ) from None
        _access.hide_keys(context, shown)
        return shown

    return method


def _among_visible_keys(context: Context, filters: Filters) -> Filters:
    """A caller may see more projects than those whose keys it may see."""
    if _access.may_see_keys(context, "any other project"):
        return filters
    wanted = filters.get("project_id", [context.project_id])
    own = [each for each in wanted if each == context.project_id]
    return {**filters, "project_id": own}


def count(kind: Kind[Any]) -> Callable[..., int]:
    @retried
    def method(
        self: object, context: Context, filters: Filters | None = None
    ) -> int:
        with db_api.CONTEXT_READER.using(context):
            return resources.count(context, kind, filters)

    return method
