"""neutron-db-manage, from every schema that it may find."""

import contextlib
import types

from alembic import autogenerate
from alembic import command
from alembic import config
from alembic import migration
from neutron_lib.db import model_base
from oslo_db import exception
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_vpnaas.db import models
from tests.functional import selection
from tests.functional.migrations import databases
from tests.functional.migrations import releases
from tools.lab import manual


def upgrade_in_process(database):
    """Quicker than the command, and a test can reach into it."""
    settings = config.Config()
    settings.set_main_option(
        "script_location", "neutron_vpnaas.db.migration:alembic_migrations"
    )
    settings.neutron_config = types.SimpleNamespace(
        database=types.SimpleNamespace(connection=database.direct_url())
    )
    command.upgrade(settings, "heads")


class Interrupted(exception.DBError):
    """oslo.db would wrap an error of any other kind."""


@contextlib.contextmanager
def interrupting_after_each_change(seen):
    def interrupt(connection, cursor, statement, *details):
        changes = statement.split()[0] in ("CREATE", "ALTER", "DROP", "UPDATE")
        if changes and statement not in seen:
            seen.add(statement)
            raise Interrupted(statement)

    sa.event.listen(sa.Engine, "after_cursor_execute", interrupt)
    try:
        yield
    finally:
        sa.event.remove(sa.Engine, "after_cursor_execute", interrupt)


class UpgradeTest(databases.TestCase):
    # Migrated from nothing, once for each lab; the others must end up like it.
    fresh = None

    def setUp(self):
        super().setUp()
        if not self.fresh or self.fresh.server is not self.mariadb:
            fresh = self.with_neutron("fresh")
            fresh.manage("upgrade", "heads")
            UpgradeTest.fresh = fresh

    def assert_current(self, database):
        self.assertEqual(self.fresh.definitions(), database.definitions())
        self.assertEqual(self.fresh.versions(), database.versions())

    def assert_kept(self, before, database):
        after = database.rows()
        self.assertTrue(all(before.values()), "a table was left empty")
        self.assertEqual(before, {table: after[table] for table in before})

    def old_neutron(self):
        """Its database, and the rows that an upgrade should leave in it."""
        database = self.of_release(releases.OLD_NEUTRON)
        expected = database.rows()
        expected["vpnservices"][0].update(
            external_v4_ip="203.0.113.7", external_v6_ip="2001:db8::7"
        )
        return database, expected

    def test_models_equal_migrations(self):
        def ours(item, name, kind, *details):
            return kind != "table" or databases.is_ours(name)

        with self.fresh.engine().connect() as connection:
            context = migration.MigrationContext.configure(
                connection,
                opts={"include_object": ours, "compare_server_default": True},
            )
            metadata = model_base.BASEV2.metadata
            self.assertEqual(
                [], autogenerate.compare_metadata(context, metadata)
            )

        # Alembic overlooks primary keys, and the order of enum values.
        from_models = self.blank()
        metadata.create_all(from_models.engine())
        self.assertIn("vpnservices", from_models.tables())
        self.assertEqual(columns(from_models), columns(self.fresh))

    def assert_adopted(self, release):
        database = self.of_release(release)
        before = database.rows()
        # Nothing is left for the branch that needs the servers stopped.
        database.migrate("upgrade", "--expand")
        self.assert_current(database)
        self.assert_kept(before, database)

    def test_2023_2_is_adopted(self):
        self.assert_adopted("2023.2")

    @selection.long("It differs little from a quick test of the upgrade.")
    def test_2024_1_to_2024_2_is_adopted(self):
        self.assert_adopted("2024.1")

    @selection.long("It differs little from a quick test of the upgrade.")
    def test_2025_1_to_2026_1_is_adopted(self):
        self.assert_adopted("2025.1")

    def test_2026_2_is_adopted(self):
        self.assert_adopted("2026.2")

    def test_old_neutron_tables_are_adopted(self):
        database, expected = self.old_neutron()
        database.migrate("upgrade", "head")
        self.assert_current(database)
        self.assert_kept(expected, database)

    @selection.long("It differs little from a quick test of the upgrade.")
    def test_expand_then_contract(self):
        database = self.with_neutron()
        database.migrate("upgrade", "--expand")
        pending = database.migrate("has_offline_migrations", check=False)
        self.assertIn("contract branch", " ".join(pending.stdout.split()))
        self.assertEqual(1, pending.returncode)

        database.migrate("upgrade", "--contract")
        self.assert_current(database)
        done = database.migrate("has_offline_migrations")
        self.assertIn("No offline migrations pending", done.stdout)

    @selection.long("It differs little from a quick test of the upgrade.")
    def test_sql_from_the_start(self):
        script = self.sql_script("heads")
        empty = self.with_neutron()
        empty.sql(script)
        self.assert_current(empty)

        database, expected = self.old_neutron()
        database.sql(script)
        self.assert_current(database)
        self.assert_kept(expected, database)

    @selection.long("It differs little from a quick test of the upgrade.")
    def test_sql_from_a_release(self):
        for release in ("2023.2", "2026.2"):
            head = releases.EXPAND_HEADS[release]
            script = self.sql_script(f"{head}:expand@head")
            database = self.of_release(release)
            before = database.rows()
            database.sql(script)
            self.assert_current(database)
            self.assert_kept(before, database)

    def sql_script(self, revisions):
        no_database = {"database": {"connection": None, "engine": "mysql"}}
        example = {"842256a43ce2:expand@head": revisions}
        (words,) = manual.arguments(
            "database-sql", "neutron-db-manage", values=example
        )
        output = self.fresh.manage(*words, extra=no_database).stdout
        # Neutron prints a line of its own before the script, and one after.
        first, *script, last = output.strip().splitlines()
        self.assertIn("Running upgrade", first)
        self.assertEqual("OK", last.strip())
        return "\n".join(script)

    def test_interrupted_after_every_statement(self):
        database, expected = self.old_neutron()
        seen = set()
        with interrupting_after_each_change(seen):
            while True:
                with contextlib.suppress(Interrupted):
                    upgrade_in_process(database)
                    break
        self.assertGreater(len(seen), 60)
        self.assert_current(database)
        self.assert_kept(expected, database)

    def test_again_after_going_back(self):
        database = self.of_release("2025.1")
        upgrade_in_process(database)
        releases.fill_added_tables(database)
        database.sql(
            "UPDATE ipsec_site_connections"
            " SET strict = 1, peer_hostname = 'peer.example.org', psk = '🔑';"
            "UPDATE alembic_version_vpnaas"
            f" SET version_num = '{releases.EXPAND_HEADS['2026.2']}'"
            f" WHERE version_num != '{releases.CONTRACT_HEAD}'"
        )
        before = database.rows()
        upgrade_in_process(database)
        self.assert_current(database)
        self.assert_kept(before, database)

    def test_added_columns_may_be_left_out(self):
        # As they are by a server of release 29.0.0 in a mixed fleet.
        database = self.with_neutron()
        upgrade_in_process(database)
        releases.fill(database)
        with orm.Session(database.engine()) as session:
            row = session.get(models.IPsecSiteConnection, "connection")
            self.assertIsNone(row.strict)
            self.assertEqual(releases.CONNECTION["psk"], row.psk)
            self.assertEqual(
                ["10.2.0.0/24", "10.3.0.9/24"],
                [peer.cidr for peer in row.peer_cidrs],
            )

    def test_new_tables_follow_neutrons_collation(self):
        database = self.of_release("2023.2")
        database.sql("ALTER DATABASE CHARACTER SET utf8mb4")
        upgrade_in_process(database)
        self.assert_current(database)

    def test_any_key_under_any_connection_charset(self):
        database = self.of_release("2026.2")
        upgrade_in_process(database)
        model = models.IPsecSiteConnection
        for key in ("🔑" * 255, "KEY", " a\\'\"%s\0\n ", "e\u0301\u00e9"):
            for writer, reader in (("utf8", "utf8mb4"), ("utf8mb4", "utf8")):
                with orm.Session(database.engine(writer)) as session:
                    session.get(model, "connection").psk = key
                    session.get(model, "with-groups").psk = "key"
                    session.commit()
                with orm.Session(database.engine(reader)) as session:
                    found = session.query(model).filter(model.psk.in_([key]))
                    self.assertEqual([key], [row.psk for row in found])
                # Plain text in the column, as release 29.0.0 expects.
                stored = database.rows()["ipsec_site_connections"]
                self.assertCountEqual(
                    [key, "key"], [row["psk"] for row in stored]
                )

    def test_without_neutrons_tables(self):
        result = self.blank().migrate("upgrade", "heads", check=False)
        self.assertEqual(1, result.returncode)
        self.assertIn("Neutron's own tables are missing", result.stderr)


def columns(database):
    return {
        table: [line for line in lines if line.startswith(("`", "PRIMARY"))]
        for table, lines in database.definitions().items()
    }
