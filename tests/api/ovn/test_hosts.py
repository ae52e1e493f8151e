"""What an OVN agent of today gets, and what becomes of its statuses."""

from neutron_vpnaas import wire
from tests.api import case
from tests.api import hosts
from tests.api.harness import ovn


class WiringTest(hosts.Hosts, case.OvnTestCase):
    def wiring(self):
        return wire.read_wiring(
            self.sync("north")["wiring"][self.home.router_id]
        )

    def test_sync_has_what_older_agents_fetch_in_more_calls(self):
        self.connect()
        details = self.agents.call(
            "get_vpn_transit_network_details", router_id=self.home.router_id
        )
        fetched = wire.read_transit(
            details,
            lambda id_: self.agents.call("get_subnet_info", subnet_id=id_),
        )
        self.assertEqual(fetched, self.wiring())

    def test_each_resync_has_the_networks_mtu(self):
        self.connect()
        self.admin.update("networks", self.public_network["id"], mtu=1300)
        self.assertEqual(1300, self.wiring().mtu)

    def test_router_without_its_port_has_no_wiring(self):
        self.connect()
        self.sql("UPDATE vpn_ext_gws SET transit_port_id = NULL")
        self.assertEqual({}, self.sync("north")["wiring"])


class StatusTest(hosts.Hosts, case.OvnTestCase):
    def test_disabled_router_runs_no_tunnel(self):
        connection, router_id = self.running(), self.home.router_id
        for is_up in (False, True):
            self.user.update("routers", router_id, admin_state_up=is_up)
            self.assertEqual(["north"], self.agents.notified(router_id))
            services = self.sync("north", [router_id])["services"]
            self.assertEqual(is_up, bool(services))
            self.assert_expired(connection)
            self.broker.clear()

    def test_status_expires_although_the_agent_answers_pings(self):
        connection = self.running()
        self.wait(170)
        self.ovn.maintain()
        self.assert_reads(connection, "ACTIVE")
        self.wait(20)
        self.ovn.maintain()
        self.assert_expired(connection)


class CapabilityTest(hosts.Hosts, case.OvnTestCase):
    def setUp(self):
        super().setUp()
        id_ = self.connect()["id"]
        self.tamper("ipsec_site_connections", id_, auth_mode="cert")

    def drain(self):
        path = f"agents/{ovn.agent_id('north')}/vpn-drains"
        return self.admin.call("POST", path, {})["drain"]

    def test_router_goes_only_to_an_agent_that_can_run_it(self):
        self.sync("south")
        self.assertEqual([self.home.router_id], list(self.drain()["failed"]))
        self.sync("south", capabilities=["auth_mode=cert"])
        self.assertEqual([self.home.router_id], list(self.drain()["moved"]))

    def test_several_tunnels_go_only_to_an_agent_with_interfaces(self):
        alone = ["auth_mode=cert", "route_mode=routed"]
        self.sync("north", capabilities=[*alone, "xfrm_interfaces"])
        self.connect(
            route_mode="routed", peer_id="other", peer_cidrs=["10.3.0.0/24"]
        )
        self.sync("south", capabilities=alone)
        self.assertEqual([self.home.router_id], list(self.drain()["failed"]))
        self.sync("south", capabilities=[*alone, "xfrm_interfaces"])
        self.assertEqual([self.home.router_id], list(self.drain()["moved"]))

    def test_monitor_sees_the_agents_and_moves_nothing(self):
        self.set_policy({"vpn_monitor": "role:watcher"})
        monitor = self.admin.as_project("carol", ("watcher",))
        self.assertEqual(2, len(monitor.list("vpn/agent-registrations")))
        with self.refused(403, "PolicyNotAuthorized"):
            self.user.list("vpn/agent-registrations")
        with self.refused(403, "PolicyNotAuthorized"):
            monitor.call(
                "POST", f"agents/{ovn.agent_id('north')}/vpn-drains", {}
            )

    def test_operator_cannot_move_it_to_another(self):
        path = (
            f"agents/{ovn.agent_id('south')}/vpn-routers/{self.home.router_id}"
        )
        with self.refused(409, "RouterSchedulingFailed", "cannot run all"):
            self.admin.call("PUT", path, {})
