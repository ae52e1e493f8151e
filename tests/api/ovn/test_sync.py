"""What an OVN agent gets from sync."""

from tests.api import case


class SyncTest(case.OvnTestCase):
    def setUp(self):
        super().setUp()
        self.connect()
        self.router_id = self.home.router_id

    def test_wiring_agrees_with_the_calls_of_older_agents(self):
        wiring = self.agents.sync("north")["wiring"][self.router_id]
        details = self.agents.call(
            "get_vpn_transit_network_details", router_id=self.router_id
        )

        def essence(port):
            addresses = {ip["ip_address"] for ip in port["fixed_ips"]}
            return port["id"], port["mac_address"], addresses

        for port in ("gw_port", "transit_port"):
            self.assertEqual(essence(details[port]), essence(wiring[port]))
        self.assertEqual(
            self.public_network["mtu"], wiring["external_network"]["mtu"]
        )
        self.assertCountEqual(
            self.public_network["subnets"], wiring["subnets"]
        )

    def test_disabled_router_runs_no_tunnel(self):
        self.agents.messages()
        for is_up, count in ((False, 0), (True, 1)):
            self.user.update("routers", self.router_id, admin_state_up=is_up)
            self.assertEqual(["north"], self.agents.notified(self.router_id))
            self.assertEqual(count, len(self.agents.sync("north")["services"]))
