"""Neutron's database as an SQLite file that can be saved and restored."""

import contextlib
import sqlite3
import threading

from neutron_lib.db import api as db_api
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from neutron_vpnaas.db import models

_LOCK_TIMEOUT = 30


class Database:
    def __init__(self, path):
        """The option [database] connection must already name the path."""
        self.engine = db_api.CONTEXT_WRITER.get_engine()
        self._own = sqlite3.connect(
            path, isolation_level=None, check_same_thread=False
        )
        self._own.row_factory = sqlite3.Row
        # Each session then reads what was committed when it began.
        self._own.execute("PRAGMA journal_mode = WAL")
        self._own.execute("PRAGMA synchronous = OFF")
        self._own.execute("PRAGMA foreign_keys = ON")
        models.VPNService.metadata.create_all(self.engine)
        self._take_turns()

    def _take_turns(self):
        """Let one thread in at a time, since SQLite has only one writer."""
        turn = threading.RLock()

        @sa.event.listens_for(self.engine, "checkout")
        def wait(*_):
            if not turn.acquire(timeout=_LOCK_TIMEOUT):
                raise TimeoutError("Another thread keeps its transaction open")

        sa.event.listen(self.engine, "checkin", lambda *_: turn.release())

    def sql(self, statement, *values):
        """Run a statement with ? for each value, and give its rows."""
        return [dict(row) for row in self._own.execute(statement, values)]

    def save(self):
        saved = sqlite3.connect(":memory:")
        self._own.backup(saved)
        return saved

    def restore(self, saved):
        saved.backup(self._own)

    @contextlib.contextmanager
    def transactions(self):
        """Record a list of statements for each transaction of the block.

        They are in MySQL's dialect, because SQLite's leaves out FOR UPDATE.
        Each is a pair of its text and its values.
        """
        recorded, current = [], {}

        def begin(connection):
            recorded.append(current.setdefault(connection, []))

        def note(connection, cursor, text, values, context, is_many):
            if context.compiled is not None:
                statement = context.invoked_statement
                if statement.is_select:
                    text = str(statement.compile(dialect=mysql.dialect()))
                current[connection].append((" ".join(text.split()), values))

        with contextlib.ExitStack() as listeners:
            for event, call in (
                ("begin", begin),
                ("before_cursor_execute", note),
            ):
                sa.event.listen(self.engine, event, call)
                listeners.callback(sa.event.remove, self.engine, event, call)
            yield recorded
