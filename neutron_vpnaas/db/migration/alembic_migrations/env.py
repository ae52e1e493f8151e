"""Connects Alembic to the database that neutron-db-manage was given."""

from typing import Any

from alembic import context
from oslo_db.sqlalchemy import engines

from neutron_vpnaas.db import migration


def _migrate(**target: Any) -> None:
    context.configure(version_table=migration.VERSION_TABLE, **target)
    with context.begin_transaction():
        context.run_migrations()


def _migrate_online(url: str) -> None:
    # Whatever the server's own mode, a value that would not fit a changed
    # column must stop the migration instead of being cut short.
    engine = engines.create_engine(url, mysql_sql_mode="TRADITIONAL")
    try:
        with engine.connect() as connection:
            _migrate(connection=connection)
    finally:
        engine.dispose()


database = context.config.neutron_config.database  # type: ignore[attr-defined]
if not context.is_offline_mode():
    _migrate_online(database.connection)
elif database.connection:
    _migrate(url=database.connection)
else:
    _migrate(dialect_name=database.engine or "mysql")
