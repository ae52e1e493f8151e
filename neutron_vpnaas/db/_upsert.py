"""Inserting or updating rows in one statement, which locks no gap."""

from collections.abc import Mapping
from collections.abc import Sequence
from typing import Any

from sqlalchemy.dialects import mysql
from sqlalchemy.dialects import sqlite
from sqlalchemy.orm import Session

Row = Mapping[str, Any]


def upsert(
    session: Session,
    model: Any,
    new: Row | Sequence[Row],
    changes: Row | None = None,
) -> None:
    """Insert each new row, or change the one that has its primary key.

    Without `changes`, the new row replaces the stored one.
    """
    table = model.__table__
    statement: Any
    if session.get_bind().dialect.name == "sqlite":
        statement = sqlite.insert(table)
        statement = statement.on_conflict_do_update(
            index_elements=table.primary_key,
            set_=dict(changes or statement.excluded),
        )
    else:
        statement = mysql.insert(table)
        statement = statement.on_duplicate_key_update(
            dict(changes or statement.inserted)
        )
    session.execute(statement, new)
