"""What the maintenance worker does about a dead VPN agent."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.harness.ovn import agent_id


class FailoverTest(case.OvnTestCase):
    def setUp(self):
        super().setUp()
        self.configure(allow_automatic_vpnagent_failover=True)
        self.connection = self.connect()
        self.agents.report(
            self.home.service["id"],
            "ACTIVE",
            {self.connection["id"]: "ACTIVE"},
        )
        self.ovn.set_alive("north", False)

    def _assert_outcome(self, host, status):
        self.assertEqual([host] * 2, self.port_hosts(self.home.router_id))
        self.assertEqual(status, self.status_of(CONNECTIONS, self.connection))

    def test_router_moves_to_a_live_agent(self):
        self.ovn.maintain()
        self._assert_outcome("south", "DOWN")
        router_id = self.home.router_id
        self.assertEqual(
            [
                (
                    "vpnservice_added_to_agent",
                    "south",
                    {"router_ids": [router_id]},
                ),
                (
                    "vpnservice_removed_from_agent",
                    "north",
                    {"router_id": router_id},
                ),
            ],
            self.agents.messages()[-2:],
        )
        self.assertIn(self.connection["id"], self.agents.connections("south"))

    def test_move_that_a_killed_server_began_is_finished(self):
        self.sql(
            "UPDATE routervpnagentbindings SET vpn_agent_id = ?",
            agent_id("south"),
        )
        self.ovn.maintain()
        self.assertEqual(["south"] * 2, self.port_hosts(self.home.router_id))
        self.assertEqual(
            ("vpnservice_added_to_agent", "south"),
            self.agents.messages()[-1][:2],
        )

    def test_move_is_finished_if_the_old_chassis_is_gone(self):
        self.ovn.set_alive("north", True)
        self.sql("UPDATE ml2_port_bindings SET host = 'gone' WHERE host > ''")
        self.ovn.maintain()
        self.assertEqual(["north"] * 2, self.port_hosts(self.home.router_id))

    def test_live_agent_keeps_its_router(self):
        self.ovn.set_alive("north", True)
        self.ovn.maintain()
        self._assert_outcome("north", "ACTIVE")

    def test_without_automatic_failover_the_vpn_only_reads_down(self):
        self.configure(allow_automatic_vpnagent_failover=False)
        self.ovn.maintain()
        self._assert_outcome("north", "DOWN")

    def test_router_stays_when_no_agent_is_alive(self):
        self.ovn.set_alive("south", False)
        self.ovn.maintain()
        self._assert_outcome("north", "DOWN")
        self.assertIn("no live agent can take it", self.log)

    def test_worker_without_the_lock_does_nothing(self):
        self.ovn.maintain(has_lock=False)
        self._assert_outcome("north", "ACTIVE")

    def test_silence_does_not_count_while_the_broker_is_away(self):
        self.broker.outage = ConnectionError()
        self.ovn.maintain()
        self._assert_outcome("north", "ACTIVE")

    def test_silence_does_not_count_while_pings_do_not_arrive(self):
        self.ovn.sb_ovn.idl.connected = False
        self.ovn.maintain()
        self.ovn.sb_ovn.idl.connected = True
        self.ovn.nb_ovn.nb_global.sb_cfg -= 2
        self.ovn.maintain()
        self._assert_outcome("north", "ACTIVE")
