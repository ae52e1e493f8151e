"""The routes for statistics and history. None of them asks an agent."""

from collections.abc import Mapping
from collections.abc import Sequence
import functools

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
import sqlalchemy as sa

from neutron_vpnaas import policies
from neutron_vpnaas.db import _history
from neutron_vpnaas.db import _statistics
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server.monitoring import _usage
from neutron_vpnaas.server.resources import _access
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

_Connection = models.IPsecSiteConnection


@retried
def statistics(context: Context, connection_id: str) -> View:
    with db_api.CONTEXT_READER.using(context) as session:
        found = _access.connection(context, connection_id, policies.STATISTICS)
        (row,) = _statistics.page(session, _Connection.id == found["id"], 1)
    return _usage.view(row)


@retried
def all_statistics(
    context: Context,
    filters: Mapping[str, Sequence[str]],
    limit: int | None,
    marker: str,
) -> tuple[list[View], str | None]:
    """Give a page, and the marker of the next one if there is any."""
    limit = min(limit or _usage.PAGE, _usage.PAGE)
    among = [getattr(_Connection, name).in_(filters[name]) for name in filters]
    if _access.is_confined(_access.for_reading(context)):
        among.append(_Connection.project_id == context.project_id)
    with db_api.CONTEXT_READER.using(context) as session:
        rows = _statistics.page(
            session, sa.and_(_Connection.id > marker, *among), limit + 1
        )

    @functools.cache
    def may_see(project_id: str | None) -> bool:
        rules = ("get_ipsec_site_connection", policies.STATISTICS)
        return all(_access.allows(context, r, project_id) for r in rules)

    shown = [_usage.view(r) for r in rows[:limit] if may_see(r["project_id"])]
    return shown, rows[limit - 1]["id"] if len(rows) > limit else None


@retried
def history(context: Context, connection_id: str) -> View:
    with db_api.CONTEXT_READER.using(context) as session:
        found = _access.connection(context, connection_id, policies.HISTORY)
        rows = _history.read(session, found["id"])
    has_hosts = _access.allows(
        context, policies.SEE_HOSTS, found["project_id"]
    )
    return {
        "entries": [
            {
                "time": views.timestamp(row.first_at),
                "last_time": views.timestamp(row.last_at),
                "count": row.times,
                "type": row.kind,
                "status": row.status,
                "status_reason": row.status_reason,
                "detail": row.detail,
                "generation": row.generation,
                "host": row.host if has_hosts else None,
            }
            for row in rows
        ]
    }
