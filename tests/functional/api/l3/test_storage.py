"""What MariaDB does with a tenant's values, where SQLite would differ."""

from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import IKE_POLICIES


class StorageTest(case.L3TestCase):
    def test_text_that_the_database_cannot_hold_is_refused(self):
        with self.refused(400, "InvalidInput", "description"):
            self.create(IKE_POLICIES, description="\N{KEY}")
        self.assertEqual([], self.user.list(IKE_POLICIES, name="\N{KEY}"))

    def test_any_key_arrives_byte_for_byte(self):
        connection = self.connect()
        for key in (
            " lead and trail ",
            " lead and trail",
            " Lead and trail",
            "\"quotes' \\ $(x) {{ y }} %s #\r\n\t\0",
            "0sAAAA",
            "\N{KEY}" * 255,
        ):
            self.user.update(CONNECTIONS, connection["id"], psk=key)
            sent = self.agents.connections("north")[connection["id"]]
            self.assertEqual(key, sent["psk"])
            (listed,) = self.user.list(CONNECTIONS, limit=5)
            self.assertEqual(key, listed["psk"])

    def test_database_error_logs_no_key(self):
        self.sql(
            "CREATE TRIGGER fault BEFORE INSERT ON ipsec_site_connections"
            " FOR EACH ROW SIGNAL SQLSTATE '45000'"
        )
        self.addCleanup(self.sql, "DROP TRIGGER fault")
        with self.refused(500, "HTTPInternalServerError"):
            self.connect()
        log = self.cloud.servers["api"].log()
        self.assertIn("INSERT INTO ipsec_site_connections", log)
        self.assertNotIn(case.KEY, log)
        self.assertNotIn(case.KEY.encode().hex(), log.lower())
