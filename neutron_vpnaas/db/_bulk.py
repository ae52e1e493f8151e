"""Statements that write a different value to each of many rows.

SQLAlchemy would compile such a statement anew each time, at many times the
cost of running it. So only names of columns go into the text here, and the
driver gets every value as a parameter.
"""

from collections.abc import Mapping
from collections.abc import Sequence
import functools
import itertools
from typing import Any

import sqlalchemy as sa
from sqlalchemy.orm import Session

# The database's work on a CASE grows with the square of its branches.
_CHUNK = 1000

Row = Mapping[str, Any]


def update(session: Session, table: Any, rows: Mapping[str, Row]) -> None:
    """Write rows by their ids. All name the same columns."""
    connection = session.connection()
    quote, mark = _syntax(connection.dialect)
    every_id = sorted(rows)
    for start in range(0, len(every_id), _CHUNK):
        ids = every_id[start : start + _CHUNK]
        settings, parameters = [], []
        for name in rows[ids[0]]:
            values = [rows[id_][name] for id_ in ids]
            values = _bound(connection.dialect, table.c[name], values)
            if len(set(values)) == 1:
                settings.append(f"{quote(name)} = {mark}")
                parameters.append(values[0])
            else:
                branches = f"WHEN {mark} THEN {mark} " * len(ids)
                settings.append(f"{quote(name)} = CASE id {branches}END")
                parameters += itertools.chain(*zip(ids, values, strict=True))
        connection.exec_driver_sql(
            f"UPDATE {quote(table.name)} SET {', '.join(settings)}"
            f" WHERE id IN ({', '.join([mark] * len(ids))})",
            (*parameters, *ids),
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
    quote, mark = _syntax(connection.dialect)
    again, renew = "ON DUPLICATE KEY UPDATE", "{0} = VALUES({0})"
    if connection.dialect.name == "sqlite":
        again, renew = "ON CONFLICT DO UPDATE SET", "{0} = excluded.{0}"
    again += f" {quote(counter)} = {quote(counter)} + 1"
    again += "".join(f", {renew.format(quote(name))}" for name in renewed)
    for start in range(0, len(rows), _CHUNK):
        chunk = rows[start : start + _CHUNK]
        names, marks, columns = list(chunk[0]), [], []
        for name in names:
            values = [row[name] for row in chunk]
            if values.count(None) == len(values):
                marks.append("NULL")
            else:
                marks.append(mark)
                columns += [_bound(connection.dialect, table.c[name], values)]
        one = f"({', '.join(marks)})"
        connection.exec_driver_sql(
            f"INSERT INTO {quote(table.name)} ({', '.join(map(quote, names))})"
            f" VALUES {', '.join([one] * len(chunk))} {again}",
            tuple(itertools.chain(*zip(*columns, strict=True))),
        )


def _syntax(dialect: sa.Dialect) -> tuple[Any, str]:
    """Give what quotes a name, and what stands for a parameter."""
    mark = "?" if dialect.paramstyle == "qmark" else "%s"
    return dialect.identifier_preparer.quote, mark


def _bound(
    dialect: sa.Dialect, column: sa.Column[Any], values: list[Any]
) -> list[Any]:
    """Give the values as the driver takes them."""
    convert = column.type.dialect_impl(dialect).bind_processor(dialect)
    return list(map(functools.cache(convert), values)) if convert else values
