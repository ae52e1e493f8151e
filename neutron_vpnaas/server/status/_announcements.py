"""The notifications of changed statuses.

They are stored with the statuses, and a timer sends them. So an agent does not
wait for the broker, and a server that is killed loses none.
"""

from collections.abc import Iterable
from collections.abc import Sequence
import datetime
import functools
from typing import Any

from neutron_lib import rpc
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_utils import timeutils
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _pending_notifications
from neutron_vpnaas.db import statuses
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import _notifications
from neutron_vpnaas.server.resources import views

EVENT = "ipsec_site_connection.status_change"
# Each look costs an idle server a transaction.
INTERVAL = 5

# A stored entry has these values in this order, so add only at the end.
_FIELDS = (
    *("id", "name", "project_id", "vpnservice_id", "previous_status"),
    *("status", "status_reason", "status_detail", "status_changed_at"),
)


def store(
    session: Session,
    changes: Iterable[statuses.Change],
    now: datetime.datetime,
) -> None:
    visible = [change for change in changes if change.is_visible]
    if not (visible and _notifications.are_enabled()):
        return
    timestamp = functools.cache(views.timestamp)
    entries = []
    for change in visible:
        before, reason = change.before, change.reason
        moment = now if change.is_new_status else before.status_changed_at
        entries.append(
            (
                *(before.id, before.name, before.project_id),
                *(before.vpnservice_id, before.status, change.status),
                *((reason.code, reason.detail) if reason else (None, None)),
                timestamp(moment),
            )
        )
    _pending_notifications.add(session, entries)


def send(context: Context) -> None:
    """Send all that is stored, unless another server is doing so."""
    while _notifications.are_enabled() and (claimed := _claim(context)):
        # oslo.messaging would drop a message after its last retry.
        notifier = rpc.get_notifier("network").prepare(retry=-1)
        sent = 0
        for entry in claimed.entries:
            if sent and timeutils.utcnow() >= claimed.send_until:
                break
            notifier.info(context, EVENT, _payload(entry))
            sent += 1
        _release(context, claimed, sent)


@retried
def _claim(context: Context) -> _pending_notifications.Claim | None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        return _pending_notifications.claim(session)


@retried
def _release(
    context: Context, claimed: _pending_notifications.Claim, sent: int
) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        _pending_notifications.release(session, claimed, sent)


def _payload(entry: Sequence[Any]) -> views.View:
    fields = dict(zip(_FIELDS, entry, strict=False))
    fields["tenant_id"] = fields["project_id"]
    return {"ipsec_site_connection": fields}
