"""Statements that write a different value to each of many rows.

SQLAlchemy would compile such a statement anew each time, at many times the
cost of running it. So only names of columns go into the text here, and the
driver gets every value as a parameter. It is slow to quote them, so a value
that all rows share is one parameter.
"""

from collections.abc import Mapping
from collections.abc import Sequence
import functools
import operator
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

# The database's work on a CASE grows with the square of its branches.
_CHUNK = 1000
_MOST_COLUMNS = 16

Row = Mapping[str, Any]


def update(session: Session, table: Any, rows: Mapping[str, Row]) -> None:
    """Write rows by their ids. All name the same columns."""
    connection = session.connection()
    every_id = sorted(rows)
    for start in range(0, len(every_id), _CHUNK):
        ids = every_id[start : start + _CHUNK]
        chunk, statement = [rows[id_] for id_ in ids], _Statement(connection)
        keys, settings = statement.marks(table.c.id, ids), []
        for name in chunk[0]:
            marks = statement.marks(table.c[name], _column(chunk, name))
            value = marks[0]
            if value != marks[-1]:
                branches = map(" THEN ".join, zip(keys, marks, strict=True))
                value = f"CASE id WHEN {' WHEN '.join(branches)} END"
            settings.append(f"{statement.quote(name)} = {value}")
        statement.run(
            f"UPDATE {statement.quote(table.name)} SET {', '.join(settings)}"
            f" WHERE id IN ({', '.join(keys)})"
        )


def insert_or_count(
    session: Session,
    table: Any,
    rows: Sequence[Row],
    counter: str,
    renewed: Sequence[str],
) -> None:
    """Insert rows that name the same columns, or count them again.

    Where a primary key is taken, the column `counter` grows by one, and the
    columns in `renewed` get the new row's values.
    """
    connection = session.connection()
    quote = connection.dialect.identifier_preparer.quote
    again, renew = "ON DUPLICATE KEY UPDATE", "{0} = VALUES({0})"
    if connection.dialect.name == "sqlite":
        again, renew = "ON CONFLICT DO UPDATE SET", "{0} = excluded.{0}"
    again += f" {quote(counter)} = {quote(counter)} + 1"
    again += "".join(f", {renew.format(quote(name))}" for name in renewed)
    for start in range(0, len(rows), _CHUNK):
        chunk, statement = rows[start : start + _CHUNK], _Statement(connection)
        names = list(chunk[0])
        marks = (statement.marks(table.c[n], _column(chunk, n)) for n in names)
        values = "), (".join(map(", ".join, zip(*marks, strict=True)))
        statement.run(
            f"INSERT INTO {quote(table.name)} ({', '.join(map(quote, names))})"
            f" VALUES ({values}) {again}"
        )


def _column(rows: Sequence[Row], name: str) -> list[Any]:
    return list(map(operator.itemgetter(name), rows))


class _Statement:
    def __init__(self, connection: sa.Connection) -> None:
        self._connection, self._dialect = connection, connection.dialect
        self._is_sqlite = self._dialect.name == "sqlite"
        self._values: list[Any] = []
        self.quote = self._dialect.identifier_preparer.quote

    def marks(self, column: sa.Column[Any], values: list[Any]) -> list[str]:
        """Take a column's values, and give what stands for each."""
        times = 1
        if values.count(values[0]) == len(values):
            values, times = values[:1], len(values)
        kind = column.type.dialect_impl(self._dialect)
        if convert := kind.bind_processor(self._dialect):
            values = list(map(functools.cache(convert), values))
        first = len(self._values)
        self._values += values
        marks = _numbered("?{}" if self._is_sqlite else "%({})s")
        return marks[first : len(self._values)] * times

    def run(self, text: str) -> None:
        by_name = zip(_numbered("{}"), self._values, strict=False)
        self._connection.exec_driver_sql(
            text, tuple(self._values) if self._is_sqlite else dict(by_name)
        )


@functools.cache
def _numbered(pattern: str) -> list[str]:
    return [pattern.format(n + 1) for n in range(_CHUNK * _MOST_COLUMNS)]
