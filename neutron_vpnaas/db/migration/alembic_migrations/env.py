"""Connects Alembic to the database that neutron-db-manage was given."""

from typing import Any

from alembic import context
from alembic import util
from oslo_db.sqlalchemy import engines

from neutron_vpnaas.db import audit
from neutron_vpnaas.db import migration

_UPSTREAMS_HEAD = "842256a43ce2"


def _check_way_back() -> None:
    """Do not hand upstream a database that its servers cannot read."""
    run = context.get_context()
    destinations = util.to_tuple(run.opts.get("destination_rev"), default=())
    is_stamp = getattr(run.opts.get("fn"), "__name__", "") == "do_stamp"
    if run.as_sql or not (is_stamp and _UPSTREAMS_HEAD in destinations):
        return
    assert run.connection
    if found := list(
        audit.unreadable_for_upstream(audit.Tables(run.connection))
    ):
        raise util.CommandError(
            "neutron-vpnaas 29.0.0 cannot read these policies. Change or "
            f"delete them first: {'; '.join(found)}"
        )


def _migrate(**target: Any) -> None:
    context.configure(version_table=migration.VERSION_TABLE, **target)
    with context.begin_transaction():
        _check_way_back()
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
