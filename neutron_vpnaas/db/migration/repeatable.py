"""Schema changes that do nothing when they have already been made.

MySQL commits each DDL statement by itself, so an interrupted script leaves
part of its work behind and must be able to run again. With --sql there is no
database to look at, and every change is written out.

Released scripts call these functions: do not change what they do.
"""

from typing import Any

from alembic import op
import sqlalchemy as sa


def _offline() -> bool:
    return op.get_context().as_sql


def _database() -> sa.Inspector:
    # A new inspector each time, because one caches what it has seen.
    return sa.inspect(op.get_bind())


def _column_types(table: str) -> dict[str, Any]:
    columns = _database().get_columns(table)
    return {column["name"]: column["type"] for column in columns}


def _has_index(table: str, name: str) -> bool:
    indexes = _database().get_indexes(table)
    return any(index["name"] == name for index in indexes)


def create_table(name: str, *items: sa.schema.SchemaItem) -> None:
    options: dict[str, Any] = {"mysql_engine": "InnoDB"}
    if not _offline():
        # Both ends of a foreign key need one collation, and the database's
        # default may have changed since Neutron's tables were made.
        routers = _database().get_table_options("routers")
        for key, value in routers.items():
            if key.endswith(("_default charset", "_collate")):
                options[key] = value
    op.create_table(name, *items, if_not_exists=True, **options)


def add_column(table: str, column: sa.Column[Any]) -> None:
    if _offline() or column.name not in _column_types(table):
        op.add_column(table, column)


def add_foreign_key(
    table: str, column: str, target: str, name: str | None = None
) -> None:
    if _offline() or not any(
        key["constrained_columns"] == [column]
        for key in _database().get_foreign_keys(table)
    ):
        op.create_foreign_key(name, table, target, [column], ["id"])


def add_index(table: str, column: str) -> None:
    """Index a column, unless a later script has already renamed it."""
    name = f"ix_{table}_{column}"
    if _offline() or (
        column in _column_types(table) and not _has_index(table, name)
    ):
        op.create_index(name, table, [column])


def drop_index(table: str, column: str) -> None:
    name = f"ix_{table}_{column}"
    if _offline() or _has_index(table, name):
        op.drop_index(name, table)


def rename_column(table: str, old: str, new: sa.Column[Any]) -> None:
    if _offline() or old in _column_types(table):
        op.alter_column(
            table,
            old,
            new_column_name=new.name,
            existing_type=new.type,
            existing_nullable=new.nullable,
        )


def widen_enum(table: str, column: str, *values: str) -> None:
    """Let a NOT NULL enum hold these values, and take none away."""
    present = [] if _offline() else _column_types(table)[column].enums
    if not set(values) <= set(present):
        others = [value for value in present if value not in values]
        op.alter_column(
            table,
            column,
            type_=sa.Enum(*values, *others),
            existing_nullable=False,
        )
