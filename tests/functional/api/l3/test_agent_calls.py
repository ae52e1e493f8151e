"""The timer that marks the VPNs of a dead L3 agent DOWN."""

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
