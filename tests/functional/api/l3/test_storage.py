"""What MariaDB does with a tenant's values, where SQLite would differ."""

from concurrent import futures
import functools
import itertools

from tests.api import route_based
from tests.functional import pki
from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import IKE_POLICIES
from tools.lab import neutron
from tools.lab import waiting

_COMMAND = "from neutron_vpnaas.cmd import _secrets; exit(_secrets.main())"
_DIE_AFTER_A_WRITE = """
import os, sqlalchemy
@sqlalchemy.event.listens_for(sqlalchemy.Engine, "after_cursor_execute")
def die(connection, cursor, statement, *_):
    if statement.startswith("UPDATE"):
        print("Killed", flush=True)
        os.kill(os.getpid(), 9)
"""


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

    def test_keys_survive_the_command_beside_edits_and_a_kill(self):
        def run(action, *more_files, fault=""):
            files = (neutron.config_file("api"), *more_files)
            return self.cloud.controller.run(
                *("python3", "-c", fault + _COMMAND, action),
                *(f"--config-file={each}" for each in files),
                check=not fault,
            )

        def edit_until_done(done):
            for number in itertools.count():
                key = f"\N{KEY}{number}" + "x" * 240
                tunnels = [route_based.tunnel(n, psk=key) for n in (1, 2)]
                self.user.update(CONNECTIONS, row["id"], tunnels=tunnels)
                if done.done():
                    return [key, key]

        def keys():
            tunnels = self.user.show(CONNECTIONS, row["id"])["tunnels"]
            return [each["psk"] for each in tunnels]

        self.agents.call(
            "sync", "1.3", host="north", capabilities=route_based.ABLE
        )
        self.addCleanup(self.agents.fetch, "north")
        row = self.connect(route_mode="routed")
        holder = pki.authority("root")
        certificate = self.create(
            "vpn/certificates",
            certificate=holder.chain,
            private_key=holder.private_key,
            crl=holder.crl(*[holder] * 1500),
        )
        self.assertGreater(len(certificate["crl"]), 2**16)
        self.assertEqual([certificate], self.user.list("vpn/certificates"))
        more = "/etc/neutron/encrypt.conf"
        self.cloud.controller.write(
            more, "[vpnaas]\nencrypt_pre_shared_keys = true\n"
        )
        with futures.ThreadPoolExecutor(1) as pool:
            running = pool.submit(run, "encrypt", more)
            expected = edit_until_done(running)
            running.result()
        for arguments, is_clear in (
            (["encrypt", more], 0),
            (["write-back"], 1),
        ):
            killed = run(*arguments, fault=_DIE_AFTER_A_WRITE)
            self.assertEqual("Killed\n", killed.stdout)
            self.assertEqual(expected, keys())
            self.assertIn("Lost secrets: 0", str(run(*arguments)))
            self.assertEqual(expected, keys())
            stored = self.sql("SELECT * FROM ipsec_site_connections")
            self.assertEqual(is_clear, expected[0] in str(stored))

    def test_reports_that_cross_count_once(self):
        row = self.connect()
        totals = dict.fromkeys(("bytes_out", "packets_in", "packets_out"), 1)

        def report(epoch):
            usage = {row["id"]: totals | {"epoch": epoch, "bytes_in": 2**40}}
            self.agents.call("report_usage", "1.5", host="north", usage=usage)

        # The relay's socket queues only five callers.
        for epochs in ("aabb", "bcdd"):
            waiting.together(*(functools.partial(report, e) for e in epochs))
        for status in ("ACTIVE", "DOWN"):
            self.agents.report(
                row["vpnservice_id"], status, {row["id"]: status}
            )
        path = f"{CONNECTIONS}/{row['id']}"
        found = self.user.call("GET", f"{path}/statistics")["statistics"]
        self.assertEqual(
            (2**42, 2), (found["bytes_in"], found["status_changes"])
        )
        entries = self.user.call("GET", f"{path}/history")["history"][
            "entries"
        ]
        self.assertEqual(
            [None, "ACTIVE", "DOWN"], [e["status"] for e in entries]
        )
