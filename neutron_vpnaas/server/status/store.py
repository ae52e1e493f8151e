"""Storing changes of status, with their history and notifications."""

from collections.abc import Iterator
import contextlib

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_utils import timeutils
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import _history
from neutron_vpnaas.db import statuses
from neutron_vpnaas.server.status import _announcements
from neutron_vpnaas.server.status import rules

EVENT = _announcements.EVENT


class Recorder:
    def __init__(self, session: Session) -> None:
        self.session = session
        self.now = timeutils.utcnow().replace(microsecond=0)

    def store(self, changes: rules.Changes) -> None:
        connections = changes.connections.values()
        statuses.write_services(self.session, changes.services)
        statuses.write_connections(self.session, connections, self.now)
        events = [event for each in connections for event in _events(each)]
        _history.add(self.session, events)
        _announcements.store(self.session, connections, self.now)


@contextlib.contextmanager
def recording(context: Context) -> Iterator[Recorder]:
    """Open a transaction."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        yield Recorder(session)


def _events(change: statuses.Change) -> Iterator[_history.Event]:
    id_, (host, generation) = change.before.id, change.source
    if host and change.previous_host not in (None, host):
        detail = "Another host runs it now."
        yield _history.Event(id_, "move", detail, generation, host=host)
    code = change.reason.code if change.reason else None
    # While one tunnel works, the other's retries change only the detail.
    is_retry = (
        change.status == change.before.status == constants.ACTIVE
        and code == change.before.status_reason
    )
    if change.is_visible and not is_retry:
        detail = change.reason.detail if change.reason else ""
        # Each retry goes through the same reasons, until the status changes.
        attempt = change.status_changes, change.status, code, generation
        yield _history.Event(
            *(id_, "status", detail or None, generation),
            *(change.status, code, host),
            folds_by=None if change.status == constants.ACTIVE else attempt,
        )
