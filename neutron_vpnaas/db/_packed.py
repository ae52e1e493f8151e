"""Reading many columns as one JSON array.

PyMySQL parses each value in Python, at several times the cost of `json`.
"""

from collections.abc import Iterable
from collections.abc import Sequence
import datetime
import json
from typing import Any

import sqlalchemy as sa

_READERS = {sa.DateTime: datetime.datetime.fromisoformat, sa.Boolean: bool}


class Columns:
    """They may hold text, numbers, booleans and times."""

    def __init__(self, columns: Sequence[sa.Column[Any]]) -> None:
        self._columns = columns
        self._readers: list[tuple[int, Any]] = [
            (index, _READERS[kind])
            for index, column in enumerate(columns)
            for kind in _READERS
            if isinstance(column.type, kind)
        ]

    def column(self, dialect: sa.Dialect) -> sa.ColumnElement[str]:
        # The cast lets columns of different collations be joined.
        values = (
            sa.cast(each, sa.Text)
            if isinstance(each.type, sa.String)
            else each
            for each in self._columns
        )
        return as_text(sa.func.json_array(*values), dialect)

    def unpack(self, texts: Iterable[str]) -> list[list[Any]]:
        rows: list[list[Any]] = json.loads(f"[{','.join(texts)}]")
        for index, read in self._readers:
            for row in rows:
                if row[index] is not None:
                    row[index] = read(row[index])
        return rows


def as_text(
    expression: sa.ColumnElement[Any], dialect: sa.Dialect
) -> sa.ColumnElement[str]:
    """Compile it, or SQLAlchemy would go over all its parts at each use."""
    compiled = expression.compile(dialect=dialect)
    return sa.literal_column(str(compiled), sa.String)
