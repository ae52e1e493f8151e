"""Neutron's database as an SQLite file that can be saved and restored."""

import collections
import contextlib
import sqlite3
import threading

from neutron_lib.db import api as db_api
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from neutron_vpnaas.db import models

_LOCK_TIMEOUT = 30
# The caches must hold every statement that Neutron and the plugin use.
_STATEMENTS = 5000


def _connect(path):
    connection = sqlite3.connect(
        path,
        isolation_level=None,
        check_same_thread=False,
        cached_statements=_STATEMENTS,
    )
    # With WAL, a transaction reads what was committed before its first read.
    for setting in (
        "journal_mode = WAL",
        "synchronous = 0",
        "foreign_keys = 1",
    ):
        connection.execute(f"PRAGMA {setting}")
    return connection


class Database:
    def __init__(self, path):
        """The option [database] connection must already name the path."""
        self.engine = db_api.CONTEXT_WRITER.get_engine()
        # oslo.db would connect for each transaction, and so read the schema.
        self.engine.pool = sa.QueuePool(
            lambda: _connect(path), max_overflow=-1
        )
        self.engine._compiled_cache.capacity = _STATEMENTS
        self._own = _connect(path)
        self._own.row_factory = sqlite3.Row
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
        """Record the statements of the block, in a list by transaction.

        Each is a pair of its text and its values. A SELECT is in MySQL's
        dialect, because SQLite's leaves out FOR UPDATE.
        """
        recorded = collections.defaultdict(list)

        def note(connection, cursor, text, values, context, is_many):
            if text.startswith("SELECT"):
                statement = context.invoked_statement
                text = str(statement.compile(dialect=mysql.dialect()))
            if transaction := connection.get_transaction():
                recorded[transaction].append((" ".join(text.split()), values))

        sa.event.listen(self.engine, "before_cursor_execute", note)
        try:
            yield recorded.values()
        finally:
            sa.event.remove(self.engine, "before_cursor_execute", note)
