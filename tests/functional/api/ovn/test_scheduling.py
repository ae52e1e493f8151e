"""The routes by which an operator places routers on VPN agents."""

from tests.functional import selection
from tests.functional.api import agents
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.ovn import test_placement
from tools.lab import waiting


def routers_of(host):
    return f"agents/{agents.agent_id(host)}/vpn-routers"


@selection.ci("It needs an OVN cloud of its own.")
class SchedulingTest(test_placement.PlacementTestCase):
    def setUp(self):
        super().setUp()
        self.router_id = self.home.router_id
        self.old, self.new = self.home_and_other_host()

    def assert_is_on(self, host):
        (agent,) = self.admin.list(f"routers/{self.router_id}/vpn-agents")
        self.assertEqual(host, agent["host"])
        listed = self.admin.list(routers_of(host))
        self.assertIn(self.router_id, [router["id"] for router in listed])
        self.assertEqual([host] * 2, self.port_hosts(self.router_id))

    def wait_for_removal(self, host):
        waiting.wait_until(
            lambda: (
                self.agents.call("removals")[-1:] == [[host, self.router_id]]
            ),
            f"{host} to be told",
        )

    def add(self, host, router_id):
        return self.admin.call(
            "POST", routers_of(host), {"router_id": router_id}
        )

    def test_remove_then_add_then_move_back(self):
        connection = self.connect()
        self.addCleanup(self.sql, "UPDATE vpn_ext_gws SET unbound_at = NULL")
        seen = len(self.cloud.notifications())
        self.assertIsNone(self.add(self.old, self.router_id))
        with self.refused(409, "RouterHostedByVPNAgent"):
            self.add(self.new, self.router_id)
        self.admin.delete(routers_of(self.new), self.router_id)
        self.assert_is_on(self.old)
        self.admin.delete(routers_of(self.old), self.router_id)
        self.wait_for_removal(self.old)
        self.assertEqual({}, self.agents.connections())
        self.assertEqual([], self.admin.list(routers_of(self.old)))
        self.assertEqual("DOWN", self.status_of(CONNECTIONS, connection))
        self.add(self.new, self.router_id)
        self.assert_is_on(self.new)
        self.admin.call(
            "PUT", f"{routers_of(self.old)}/{self.router_id.upper()}"
        )
        self.assert_is_on(self.old)
        self.wait_for_removal(self.new)
        self.assertEqual(
            [
                (
                    f"vpn_agent.router.{verb}",
                    {"id": agents.agent_id(host), "router_id": self.router_id},
                )
                for verb, host in (
                    ("add", self.old),
                    ("remove", self.new),
                    ("remove", self.old),
                    ("add", self.new),
                    ("move", self.old),
                )
            ],
            [
                (each["event_type"], each["payload"]["agent"])
                for each in self.cloud.notifications()[seen:]
                if each["event_type"].startswith("vpn_agent.")
            ],
        )
