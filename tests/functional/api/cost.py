"""The work that a request gives the database does not grow with the cloud."""

import functools
import re
import signal

from tests.functional.api import agents
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import GROUPS
from tests.functional.api.case import SERVICES
from tools.lab import database

# Transaction control, the pool's ping, and the test's own statements.
_OVERHEAD = re.compile(r"SELECT 1$|SET |COMMIT|ROLLBACK|BEGIN|TRUNCATE")


class Cost:
    def setUp(self):
        super().setUp()
        self.connection = self.connect()
        (self.host,) = (h for h in agents.HOSTS if self.agents.fetch(h))
        for name in {"periodic", "maintenance"} & self.cloud.servers.keys():
            worker = self.cloud.servers[name]
            worker.signal(signal.SIGSTOP, group=True)
            self.addCleanup(worker.signal, signal.SIGCONT, group=True)
        for table, column in (
            ("vpnservices", "id"),
            ("vpn_endpoint_groups", "id"),
            ("ipsec_site_connections", "id"),
        ):
            statement = f"DELETE FROM {table} WHERE {column} {database.COPIES}"
            self.addCleanup(self.sql, statement)

    def _grow_to(self, count):
        """Copy the service, each copy with a connection and a group."""
        home, copies = self.home, count - 1
        copy = self.cloud.database.copy_rows
        copy("vpnservices", "id", home.service["id"], copies)
        copy("vpn_endpoint_groups", "id", home.peer["id"], copies)
        copy("vpn_endpoints", "endpoint_group_id", home.peer["id"], copies)
        copy(
            "ipsec_site_connections",
            "id",
            self.connection["id"],
            copies,
            *("vpnservice_id", "peer_ep_group_id"),
        )

    def rows_read(self):
        (row,) = self.sql("SHOW GLOBAL STATUS LIKE 'Rows_read'")
        return int(row["Value"])

    def _statements(self, work):
        self.sql("TRUNCATE mysql.general_log")
        self.sql("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1")
        try:
            work()
        finally:
            self.sql("SET GLOBAL general_log = 0")
        rows = self.sql(
            "SELECT argument FROM mysql.general_log"
            " WHERE command_type = 'Query'"
            # The API's own timer.
            " AND argument NOT LIKE '%ovn_hash_ring%'"
        )
        return sum(not _OVERHEAD.match(row["argument"]) for row in rows)

    def _measure(self, count, status):
        self._grow_to(count)
        services = self.agents.fetch(self.host)
        self.assertEqual(count, len(services))
        entry = {"status": status, "updated_pending_status": True}
        report = [
            entry
            | {
                "id": service["id"],
                "ipsec_site_connections": {
                    service["ipsec_site_connections"][0]["id"]: entry
                },
            }
            for service in services
        ]
        jobs = {
            "fetch": lambda: self.agents.fetch(self.host),
            "report": lambda: self.agents.call("update_status", status=report),
        } | {
            collection: functools.partial(self.user.list, collection)
            for collection in (SERVICES, CONNECTIONS, GROUPS)
        }
        counts = {name: self._statements(job) for name, job in jobs.items()}
        changed = self.sql(
            "SELECT id FROM ipsec_site_connections WHERE status = %s", status
        )
        self.assertEqual(count, len(changed))
        return counts

    def test_statements_do_not_grow_with_the_number_of_services(self):
        few, many = self._measure(2, "DOWN"), self._measure(1000, "ACTIVE")
        self.assertEqual(few, many)
        self.assertLessEqual(many["fetch"], 12)
        self.assertLessEqual(many["report"], 5)

    def test_page_of_ten_reads_about_ten_rows(self):
        self._grow_to(1000)
        self.sql("ANALYZE TABLE vpnservices, ipsec_site_connections")
        for api in (self.user, self.admin):
            for collection in (SERVICES, CONNECTIONS, GROUPS):
                before = self.rows_read()
                self.assertEqual(10, len(api.list(collection, limit=10)))
                self.assertLess(self.rows_read() - before, 40)


class CostOnOvn(Cost):
    def _add_routers_elsewhere(self, count):
        """Each has a connection, and ports on the host of another agent."""
        id_ = f"{database.COPY_ID} AS id"
        stored = self.cloud.database
        rows = {
            "routers (id, admin_state_up, standard_attr_id)": "id, 1, -seq",
            "routervpnagentbindings (router_id, vpn_agent_id)": "id, id",
            "vpn_ext_gws (id, router_id, gw_port_id, status)": (
                "id, id, id, 'ACTIVE'"
            ),
            "ml2_port_bindings (port_id, host, vif_type)": "id, id, 'ovs'",
        }
        for table, values in rows.items():
            name, key = re.match(r"(\w+) \((\w+)", table).groups()
            stored.sql(
                f"SET foreign_key_checks = 0; INSERT INTO {table} SELECT"
                f" {values} FROM (SELECT {id_}, CAST(seq AS SIGNED) AS seq"
                f" FROM seq_1_to_{count}) AS numbers"
            )
            self.addCleanup(
                stored.sql,
                "SET foreign_key_checks = 0;"
                f"DELETE FROM {name} WHERE {key} {database.COPIES}",
            )
        copy, service = stored.copy_rows, self.home.service["id"]
        copy("vpnservices", "id", service, count, "router_id")
        connection = self.connection["id"]
        copy(
            "ipsec_site_connections", "id", connection, count, "vpnservice_id"
        )
        tables = (table.split()[0] for table in rows)
        self.sql(
            "ANALYZE TABLE vpnservices, ipsec_site_connections, "
            + ", ".join(tables)
        )

    def test_routers_of_other_hosts_are_hardly_read(self):
        count = 300
        self._add_routers_elsewhere(count)
        request = {"host": self.host, "capabilities": [], "known": []}
        before = self.rows_read()
        reply = self.agents.call("sync", "1.6", **request)
        # It searches for routers without an agent, and for ports on the host.
        self.assertLess(self.rows_read() - before, 5 * count)
        (service,) = reply["services"]
        status = [{"id": service["id"], "status": "DOWN"}]
        before = self.rows_read()
        self.agents.call("report", "1.3", host=self.host, status=status)
        self.assertLess(self.rows_read() - before, 50)
