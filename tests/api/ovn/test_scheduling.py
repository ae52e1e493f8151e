"""The routes by which an operator places routers on VPN agents."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.harness import agents
from tests.api.harness.ovn import agent_id


def routers_of(host):
    return f"agents/{agent_id(host)}/vpn-routers"


def drains_of(host):
    return f"agents/{agent_id(host)}/vpn-drains"


class SchedulingTest(case.OvnTestCase):
    def setUp(self):
        super().setUp()
        self.router_id = self.home.router_id

    def assert_is_on(self, host):
        (agent,) = self.admin.list(f"routers/{self.router_id}/vpn-agents")
        self.assertEqual(host, agent["host"])
        listed = self.admin.list(routers_of(host))
        self.assertIn(self.router_id, [router["id"] for router in listed])
        self.assertEqual([host] * 2, self.port_hosts(self.router_id))

    def assert_was_removed_from(self, host):
        removal = (
            "vpnservice_removed_from_agent",
            host,
            {"router_id": self.router_id},
        )
        self.assertIn(removal, self.agents.messages())

    def add(self, host, router_id):
        return self.admin.call(
            "POST", routers_of(host), {"router_id": router_id}
        )

    def test_remove_then_add_then_move_back(self):
        connection = self.connect()
        self.assertIsNone(self.add("north", self.router_id))
        with self.refused(409, "RouterHostedByVPNAgent"):
            self.add("south", self.router_id)
        self.admin.delete(routers_of("south"), self.router_id)
        self.assert_is_on("north")
        self.admin.delete(routers_of("north"), self.router_id)
        self.assert_was_removed_from("north")
        for host in case.HOSTS:
            self.assertEqual({}, self.agents.connections(host))
        self.assertEqual([], self.admin.list(routers_of("north")))
        self.assertEqual("DOWN", self.status_of(CONNECTIONS, connection))
        self.add("south", self.router_id)
        self.assert_is_on("south")
        self.admin.call(
            "PUT", f"{routers_of('north')}/{self.router_id.upper()}"
        )
        self.assert_is_on("north")
        self.assert_was_removed_from("south")
        self.assertEqual(
            [
                (
                    f"vpn_agent.router.{verb}",
                    {"id": agent_id(host), "router_id": self.router_id},
                )
                for verb, host in (
                    ("add", "north"),
                    ("remove", "south"),
                    ("remove", "north"),
                    ("add", "south"),
                    ("move", "north"),
                )
            ],
            [
                (event, payload["agent"])
                for event, payload in self.notifications("vpn_agent.")
            ],
        )

    def test_mistakes_and_members_are_refused(self):
        unknown = case.UNKNOWN_ID
        l3_agent_id = agents.L3Agents(self.server.database).register("east")
        plain_id = self.user.create("routers")["id"]
        home = {"router_id": self.router_id}
        mine = routers_of("south")
        for status, error_type, *request in (
            (404, "AgentNotFound", "GET", routers_of("west")),
            (404, "AgentNotFound", "POST", drains_of("west")),
            (404, "RouterNotFound", "POST", mine, {"router_id": unknown}),
            (400, "InvalidInput", "POST", mine, {}),
            (400, "InvalidInput", "POST", mine, {"router_id": ["a"]}),
            (400, "RouterIsNotVPNExternal", "PUT", f"{mine}/{plain_id}"),
            (
                *(404, "InvalidVPNAgent", "POST"),
                *(f"agents/{l3_agent_id}/vpn-routers", home),
            ),
        ):
            with self.refused(status, error_type):
                self.admin.call(*request)
        for request in (
            ("GET", mine),
            ("POST", mine, home),
            ("PUT", f"{mine}/{self.router_id}"),
            ("DELETE", f"{routers_of('north')}/{self.router_id}"),
            ("POST", drains_of("north")),
            ("GET", f"routers/{self.router_id}/vpn-agents"),
        ):
            with self.refused(403, "PolicyNotAuthorized"):
                self.user.call(*request)
        self.add("south", plain_id)
        for router_id in (plain_id, unknown):
            self.assertEqual(
                [], self.admin.list(f"routers/{router_id}/vpn-agents")
            )

    def test_drain_leaves_only_what_did_not_get_ready(self):
        other_id = self.spare.router_id
        self.spare_service()
        self.admin.call("PUT", f"{routers_of('north')}/{other_id}")
        # An agent answers with the routers that it could not set up.
        self.broker.agent_methods = {
            "vpnservice_added_to_agent": lambda message: [self.router_id]
        }
        result = self.admin.call("POST", drains_of("north"))["drain"]
        self.assertEqual({other_id: agent_id("south")}, result["moved"])
        self.assertIn("did not get ready", result["failed"][self.router_id])
        self.assert_is_on("north")
        self.assertEqual(["south"] * 2, self.port_hosts(other_id))

        self.broker.agent_methods.clear()
        result = self.admin.call("POST", drains_of("north"))["drain"]
        self.assertEqual([self.router_id], list(result["moved"]))
        self.assert_is_on("south")

    def test_old_host_keeps_its_tunnels_until_the_ports_have_moved(self):
        connection = self.connect()
        self.sql(
            "UPDATE routervpnagentbindings SET vpn_agent_id = ?"
            " WHERE router_id = ?",
            agent_id("south"),
            self.router_id,
        )
        for host, is_sent in (
            ("north", True),
            ("south", True),
            ("north", False),
        ):
            sent = self.agents.connections(host)
            self.assertEqual(is_sent, connection["id"] in sent)
        self.assert_is_on("south")

    def test_nothing_is_moved_to_a_dead_agent(self):
        self.ovn.set_alive("south", False)
        with self.refused(409, "RouterSchedulingFailed", "dead"):
            self.admin.call("PUT", f"{routers_of('south')}/{self.router_id}")
        result = self.admin.call("POST", drains_of("north"))["drain"]
        self.assertIn("no other live agent", result["failed"][self.router_id])

    def test_router_stays_if_the_new_agent_does_not_answer(self):
        self.broker.outage = TimeoutError()
        with self.refused(409, "RouterSchedulingFailed", "did not get ready"):
            self.admin.call("PUT", f"{routers_of('south')}/{self.router_id}")
        self.assert_is_on("north")

    def test_old_agent_is_not_dismissed_if_the_ports_cannot_move(self):
        with self.failing("UPDATE ON ml2_port_bindings"):
            result = self.admin.call("POST", drains_of("north"))["drain"]
        self.assertIn("its ports are not", result["failed"][self.router_id])
        self.assertEqual(
            {"south"}, {host for _, host, _ in self.agents.messages()}
        )
