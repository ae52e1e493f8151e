"""Taking the agents' usage reports, and sending the totals to Ceilometer."""

from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Mapping
import functools
from typing import Any

from neutron_lib import rpc
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log
from oslo_utils import timeutils
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _chores
from neutron_vpnaas.db import _statistics
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import _notifications
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

LOG = log.getLogger(__name__)

EVENT = "ipsec_site_connection.usage"
PAGE = 1000

_Connection = models.IPsecSiteConnection
_Row = Mapping[Any, Any]
_LONGEST_EPOCH = 128
_NAMES = ("id", "name", "project_id", "vpnservice_id", "router_id")


@retried
def take(context: Context, host: str, usage: Mapping[str, Any]) -> None:
    """Any host may report, since its last report comes after a move."""
    readings = {}
    for id_, fields in usage.items():
        if id_.isascii() and (reading := _reading(fields)):
            readings[id_] = reading
        else:
            LOG.warning("Ignoring the usage of %r from %s", id_[:64], host)
    if readings:
        with db_api.CONTEXT_WRITER.using(context) as session:
            _statistics.add(session, readings)


def _reading(fields: object) -> _statistics.Reading | None:
    if not isinstance(fields, dict):
        return None
    epoch = fields.get("epoch")
    totals: list[Any] = [fields.get(name) for name in _statistics.COUNTERS]
    if (
        isinstance(epoch, str)
        and len(epoch) <= _LONGEST_EPOCH
        and all(type(n) is int and 0 <= n <= _statistics.MOST for n in totals)
    ):
        return _statistics.Reading(epoch, totals)
    return None


def view(row: _Row) -> View:
    """Show a row of _statistics.page."""
    return {
        **{name: row[name] for name in _NAMES},
        **{name: row[name] or 0 for name in _statistics.COUNTERS},
        "seconds_up": _statistics.seconds_up(row, timeutils.utcnow()),
        "status_changes": row["status_changes"] or 0,
        "updated_at": views.timestamp(row["updated_at"]),
    }


def announce(context: Context) -> None:
    """Notify of every connection, if that is due and falls to this server."""
    if not _is_announced():
        return
    interval = cfg.CONF.vpnaas.usage_notification_interval
    with db_api.CONTEXT_WRITER.using(context) as session:
        if not _chores.claim(session, EVENT, interval):
            return
    marker = ""
    while True:
        with db_api.CONTEXT_READER.using(context) as session:
            rows = _statistics.page(session, _Connection.id > marker, PAGE)
        _notify(context, rows)
        if len(rows) < PAGE:
            return
        marker = rows[-1]["id"]


def close(
    context: Context, session: Session, connection_id: str
) -> Callable[[], None]:
    """Delete a connection's totals, and give what announces them once more."""
    is_it = _Connection.id == connection_id
    rows = _statistics.page(session, is_it, 1) if _is_announced() else []
    _statistics.forget(session, connection_id)
    return functools.partial(_notify, context, rows)


def _is_announced() -> bool:
    return bool(
        cfg.CONF.vpnaas.usage_notification_interval
        and _notifications.are_enabled()
    )


def _notify(context: Context, rows: Iterable[_Row]) -> None:
    notifier = rpc.get_notifier("network")
    for row in rows:
        version = 6 if ":" in row["peer_address"] else 4
        fields = view(row) | {
            "tenant_id": row["project_id"],
            "status": row["status"],
            "external_ip": row[f"external_v{version}_ip"],
        }
        notifier.info(context, EVENT, {"ipsec_site_connection": fields})
