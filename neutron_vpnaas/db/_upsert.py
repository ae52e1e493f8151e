"""Inserting or updating a row in one statement, which locks no gap."""

from collections.abc import Mapping
from collections.abc import Sequence
from typing import Any

import sqlalchemy as sa
from sqlalchemy.dialects import mysql
from sqlalchemy.dialects import sqlite
from sqlalchemy.orm import Session


def upsert(
    session: Session,
    model: Any,
    new: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    changes: Mapping[str, Any],
    taken: Sequence[str] = (),
) -> None:
    """Insert each new row, or change the one that has its primary key.

    That one also gets the new row's values of the columns in `taken`.
    """
    table = model.__table__
    if session.get_bind().dialect.name == "sqlite":
        insert: Any = sqlite.insert(table).values(new)
        values = {**changes, **{n: insert.excluded[n] for n in taken}}
        session.execute(
            insert.on_conflict_do_update(
                index_elements=table.primary_key, set_=values
            )
        )
    else:
        insert = mysql.insert(table).values(new)
        values = {**changes, **{n: insert.inserted[n] for n in taken}}
        session.execute(insert.on_duplicate_key_update(values))


def overwrite(
    session: Session, model: Any, rows: Sequence[Mapping[str, Any]]
) -> None:
    """Write whole rows. MySQL would take a statement for each UPDATE."""
    table = model.__table__
    statement: Any = sa.insert(table).prefix_with("OR REPLACE")
    if session.get_bind().dialect.name != "sqlite":
        statement = mysql.insert(table)
        statement = statement.on_duplicate_key_update(statement.inserted)
    session.execute(statement, rows)
