"""The routes by which an operator places routers on VPN agents."""

from tests.functional import selection
from tests.functional.api import agents
from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import SERVICES
from tests.functional.api.ovn import test_placement
from tools.lab import waiting


def routers_of(host):
    return f"agents/{agents.agent_id(host)}/vpn-routers"


def drains_of(host):
    return f"agents/{agents.agent_id(host)}/vpn-drains"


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

    def test_mistakes_and_members_are_refused(self):
        unknown = case.UNKNOWN_ID
        gateway, *_ = self.admin.list("agents", binary="ovn-controller")
        plain_id = self.user.create("routers")["id"]
        home = {"router_id": self.router_id}
        mine = routers_of(self.new)
        for status, error_type, *request in (
            (404, "AgentNotFound", "GET", routers_of("west")),
            (404, "AgentNotFound", "POST", drains_of("west")),
            (404, "RouterNotFound", "POST", mine, {"router_id": unknown}),
            (400, "InvalidInput", "POST", mine, {}),
            (400, "InvalidInput", "POST", mine, {"router_id": ["a"]}),
            (400, "RouterIsNotVPNExternal", "PUT", f"{mine}/{plain_id}"),
            (
                *(404, "InvalidVPNAgent", "POST"),
                *(f"agents/{gateway['id']}/vpn-routers", home),
            ),
        ):
            with self.refused(status, error_type):
                self.admin.call(*request)
        for request in (
            ("GET", mine),
            ("POST", mine, home),
            ("PUT", f"{mine}/{self.router_id}"),
            ("DELETE", f"{routers_of(self.old)}/{self.router_id}"),
            ("POST", drains_of(self.old)),
            ("GET", f"routers/{self.router_id}/vpn-agents"),
        ):
            with self.refused(403, "PolicyNotAuthorized"):
                self.user.call(*request)
        self.add(self.new, plain_id)
        for router_id in (plain_id, unknown):
            self.assertEqual(
                [], self.admin.list(f"routers/{router_id}/vpn-agents")
            )

    @selection.long("It waits for a move to time out.")
    def test_drain_leaves_only_what_did_not_get_ready(self):
        other_id = self.new_site().router["id"]
        self.create(SERVICES, router_id=other_id)
        self.admin.call("PUT", f"{routers_of(self.old)}/{other_id}")
        self.addCleanup(self.agents.call, "stuck", router_ids=[])
        self.agents.call("stuck", router_ids=[self.router_id])
        result = self.admin.call("POST", drains_of(self.old))["drain"]
        self.assertEqual(
            {other_id: agents.agent_id(self.new)}, result["moved"]
        )
        self.assertIn("did not get ready", result["failed"][self.router_id])
        self.assert_is_on(self.old)
        self.assertEqual([self.new] * 2, self.port_hosts(other_id))

        self.agents.call("stuck", router_ids=[])
        drains = self.race(*[(self.admin, "POST", drains_of(self.old))] * 3)
        moved = [id for each in drains for id in each.body["drain"]["moved"]]
        self.assertEqual([self.router_id], moved)
        self.assert_is_on(self.new)

    def test_old_host_keeps_its_tunnels_until_the_ports_have_moved(self):
        connection = self.connect()
        self.sql(
            "UPDATE routervpnagentbindings SET vpn_agent_id = %s"
            " WHERE router_id = %s",
            agents.agent_id(self.new),
            self.router_id,
        )
        for host, is_sent in (
            (self.old, True),
            (self.new, True),
            (self.old, False),
        ):
            sent = self.agents.connections(host)
            self.assertEqual(is_sent, connection["id"] in sent)
        self.assert_is_on(self.new)

    def test_nothing_is_moved_to_a_dead_agent(self):
        self.silence(self.new)
        with self.refused(409, "RouterSchedulingFailed", "dead"):
            self.admin.call("PUT", f"{routers_of(self.new)}/{self.router_id}")
        result = self.admin.call("POST", drains_of(self.old))["drain"]
        self.assertIn("no other live agent", result["failed"][self.router_id])
