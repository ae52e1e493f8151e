"""Reports, and the timer that marks the VPNs of a dead L3 agent DOWN."""

from tests.functional.api import agents
from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import SERVICES
from tools.lab import waiting


class AgentDownTest(case.L3TestCase):
    def test_vpn_without_a_working_agent_reads_down(self):
        connection = self.connect()
        service_id = self.home.service["id"]
        north, alive = agents.agent_id("north"), agents.ALWAYS_ALIVE
        for table, row_id, column, good, bad in (
            ("agents", north, "admin_state_up", True, False),
            ("agents", north, "heartbeat_timestamp", alive, agents.LONG_DEAD),
            ("routers", self.home.router_id, "admin_state_up", True, False),
        ):
            self.addCleanup(self.tamper, table, row_id, **{column: good})
            self.agents.report(
                service_id, "ACTIVE", {connection["id"]: "ACTIVE"}
            )
            self.tamper(table, row_id, **{column: bad})
            waiting.wait_until(
                lambda: self.status_of(CONNECTIONS, connection) == "DOWN",
                f"DOWN, with {table}.{column} = {bad}",
            )
            self.assertEqual(
                "DOWN", self.status_of(SERVICES, self.home.service)
            )
            self.tamper(table, row_id, **{column: good})


class ReportTest(case.L3TestCase):
    def test_retries_fold_in_the_history_and_are_all_announced(self):
        id_ = self.connect(name="caf\N{LATIN SMALL LETTER E WITH ACUTE}")["id"]
        details = ["it's 100%s", "a \\ and a ?"]
        for detail in details:
            entry = {"status": "DOWN", "updated_pending_status": True}
            own = {
                "status_reason": "PEER_UNREACHABLE",
                "status_detail": detail,
            }
            service = entry | {
                "id": self.home.service["id"],
                "ipsec_site_connections": {id_: entry | own},
            }
            self.agents.call("update_status", status=[service])
        history = self.user.call("GET", f"{CONNECTIONS}/{id_}/history")
        _, folded = history["history"]["entries"]
        self.assertEqual((2, details[1]), (folded["count"], folded["detail"]))

        def announced():
            sent = [
                each["payload"]["ipsec_site_connection"]
                for each in self.cloud.notifications()
                if each["event_type"].endswith(".status_change")
            ]
            return [row["status_detail"] for row in sent if row["id"] == id_]

        waiting.wait_until(lambda: len(announced()) > 1, "two notifications")
        self.assertEqual(details, announced())
