"""Databases in a lab that has nothing but MariaDB."""

import json
import re

import sqlalchemy as sa

from tests.functional import cloud
from tests.functional.migrations import releases
from tools.lab import database

_PREFIXES = ("vpn", "ike", "ipsec", "routervpn")
# MariaDB shows this among the options, but it depends on the rows.
_NEXT_ID = re.compile(r" AUTO_INCREMENT=\d+")


def is_ours(table):
    return table.startswith(_PREFIXES)


class Database(database.Database):
    """Adds a view from this process, through SQLAlchemy."""

    def direct_url(self, charset="utf8mb4"):
        return (
            f"mysql+pymysql://root@localhost/{self.name}"
            f"?unix_socket={self.server.socket}&charset={charset}"
        )

    def engine(self, charset="utf8mb4"):
        return sa.create_engine(
            self.direct_url(charset), poolclass=sa.NullPool
        )

    def migrate(self, *arguments, **options):
        ours = ("--subproject", "neutron-vpnaas")
        return self.manage(*ours, *arguments, **options)

    def status_json(self, options):
        return json.loads(self.upgrade_check(options))

    def tables(self):
        names = sa.inspect(self.engine()).get_table_names()
        return list(filter(is_ours, names))

    def enums(self, table):
        return {
            column["name"]: column["type"].enums
            for column in sa.inspect(self.engine()).get_columns(table)
            if isinstance(column["type"], sa.Enum)
        }

    def insert(self, table, *rows):
        """Store those fields of each row that this schema has a place for."""
        with self.engine().begin() as connection:
            target = sa.Table(
                table,
                sa.MetaData(),
                autoload_with=connection,
                resolve_fks=False,
            )
            for row in rows:
                fields = {**row, "tenant_id": row.get("project_id")}
                kept = {k: v for k, v in fields.items() if k in target.c}
                connection.execute(target.insert(), kept)

    def rows(self):
        """Every value that is not NULL, by table, in a stable order."""
        with self.engine().connect() as connection:
            return {
                table: sorted(map(_fields, result.mappings()), key=repr)
                for table in self.tables()
                for result in [
                    connection.execute(sa.text(f"SELECT * FROM {table}"))
                ]
            }

    def definitions(self):
        """Each table's columns, keys and options, in no particular order."""
        with self.engine().connect() as connection:
            return {
                table: sorted(
                    _NEXT_ID.sub("", line).strip(" ,")
                    for line in text.splitlines()
                )
                for table in self.tables()
                for _, text in connection.execute(
                    sa.text(f"SHOW CREATE TABLE {table}")
                )
            }

    def versions(self):
        rows = self.sql("SELECT version_num FROM alembic_version_vpnaas")
        return {row["version_num"] for row in rows}


def _fields(row):
    return dict(
        sorted(
            (name.replace("tenant_id", "project_id"), value)
            for name, value in row.items()
            if value is not None
        )
    )


class TestCase(cloud.DatabaseTestCase):
    maxDiff = None

    def blank(self, name="neutron"):
        return Database(self.mariadb, self.mariadb.create(name).name)

    def with_neutron(self, name="neutron"):
        created = self.blank(name)
        created.load_neutron_schema()
        return created

    def of_release(self, release):
        """A database as that release left it, with rows in every table."""
        created = self.with_neutron()
        created.sql(releases.schema(release))
        releases.fill(created)
        return created
