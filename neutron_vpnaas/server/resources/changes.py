"""One API change: a transaction, its events, and what follows the commit."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import datetime
import functools
import re
from typing import Any

from neutron_lib import exceptions
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_db import exception as db_errors
from oslo_utils import timeutils
from sqlalchemy.orm import Session

from neutron_vpnaas.db import models
from neutron_vpnaas.db.resources import Kind
from neutron_vpnaas.db.resources import Row
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

# Changing these is of no interest to a tunnel.
LABELS = frozenset({"name", "description"})

_AFTER = {
    events.PRECOMMIT_CREATE: events.AFTER_CREATE,
    events.PRECOMMIT_UPDATE: events.AFTER_UPDATE,
    events.PRECOMMIT_DELETE: events.AFTER_DELETE,
}
_UNSTORABLE = re.compile(r"Incorrect string value.*? for column \S*?(\w+)\W? ")


class Transaction:
    def __init__(self, context: Context, session: Session) -> None:
        self.session = session
        self._context = context
        # These must not raise: the change is stored by then.
        self.after_commit: list[Callable[[], None]] = []

    @contextlib.contextmanager
    def writing(self) -> Iterator[None]:
        """Surround a write, which reaches the database at the end."""
        yield
        self.session.flush()

    def create(self, kind: Kind[Row], row: Row, body: View) -> View:
        row.created_at = row.updated_at = _now()
        with self.writing():
            self.session.add(row)
        return self._announce(kind, events.PRECOMMIT_CREATE, row, body)

    def update(
        self, kind: Kind[Row], row: Row, values: Mapping[str, Any], body: View
    ) -> View:
        before = views.render(kind, row)
        if differing(row, values):
            values = {**values, "updated_at": _now()}
        lists = [name for name in values if isinstance(values[name], list)]
        with self.writing():
            # A list's old rows go first: their keys ignore case, so they
            # could clash with the new ones.
            row.update({name: [] for name in lists})
            self.session.flush()
            row.update(values)
        return self._announce(kind, events.PRECOMMIT_UPDATE, row, body, before)

    def delete(self, kind: Kind[Row], row: Row) -> None:
        view = views.render(kind, row)
        self._publish(kind, events.PRECOMMIT_DELETE, None, view)
        with self.writing():
            self.session.delete(row)
        self._publish_later(kind, events.PRECOMMIT_DELETE, None, view)

    def _announce(
        self, kind: Kind[Row], event: str, row: Row, body: View, *before: View
    ) -> View:
        self._publish(kind, event, body, *before, views.render(kind, row))
        # Subscribers may have stored fields of their own meanwhile.
        view = views.render(kind, row)
        self._publish_later(kind, event, body, *before, view)
        return view

    def _publish(
        self, kind: Kind[Row], event: str, body: View | None, *states: View
    ) -> None:
        payload = events.DBEventPayload(
            self._context,
            request_body=body,
            states=states,
            resource_id=states[-1]["id"],
        )
        registry.publish(kind.name, event, self, payload=payload)

    def _publish_later(
        self, kind: Kind[Row], event: str, body: View | None, *states: View
    ) -> None:
        self.after_commit.append(
            functools.partial(
                self._publish, kind, _AFTER[event], body, *states
            )
        )


def _now() -> datetime.datetime:
    now: datetime.datetime = timeutils.utcnow()
    return now.replace(microsecond=0)


@contextlib.contextmanager
def transaction(context: Context) -> Iterator[Transaction]:
    """Open one. Lock first, as the first plain read starts its snapshot."""
    try:
        with db_api.CONTEXT_WRITER.using(context) as session:
            change = Transaction(context, session)
            yield change
    except db_errors.DBError as error:
        if not (column := _UNSTORABLE.search(str(error))):
            raise
        raise exceptions.InvalidInput(
            error_message=f"{column[1]} holds a character that this cloud's "
            "database cannot store"
        ) from None
    for action in change.after_commit:
        action()


def differing(
    row: models.Resource, values: Mapping[str, Any]
) -> dict[str, Any]:
    """Keep the values that would change the row. Horizon sends all fields."""
    return {
        name: value
        for name, value in values.items()
        if getattr(row, name) != value
    }
