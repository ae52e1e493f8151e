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
    new: Mapping[str, Any],
    changes: Mapping[str, Any],
) -> None:
    """Insert the new row, or change the one that has its primary key."""
    table = model.__table__
    if session.get_bind().dialect.name == "sqlite":
        session.execute(
            sqlite.insert(table)
            .values(new)
            .on_conflict_do_update(
                index_elements=table.primary_key, set_=changes
            )
        )
    else:
        session.execute(
            mysql.insert(table).values(new).on_duplicate_key_update(**changes)
        )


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
