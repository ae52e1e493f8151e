"""The ports and the network that give an OVN router its VPN."""

from neutron_vpnaas import exceptions
from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES
from tests.api.harness import sites

HOP = "169.254.0.2"


class GatewayTest(case.OvnTestCase):
    def parts(self, router_id):
        """The gateway's objects, by the start of their names."""
        found = {}
        for collection, prefix in (
            ("ports", "vpn-gw"),
            ("ports", "vpn-ns"),
            ("networks", "vpn-transit-network"),
            ("subnets", "vpn-transit-subnet"),
        ):
            rows = self.admin.list(collection, name=f"{prefix}-{router_id}")
            self.assertLessEqual(len(rows), 1)
            if rows:
                found[prefix] = rows[0]
        return found

    def gateway_statuses(self, router_id):
        rows = self.sql(
            "SELECT status FROM vpn_ext_gws WHERE router_id = ?", router_id
        )
        return [row["status"] for row in rows]

    def test_objects_have_the_names_and_owners_that_agents_expect(self):
        router_id = self.home.router_id
        parts = self.parts(router_id)
        subnet = parts["vpn-transit-subnet"]
        hidden = {"project_id": ""}
        port = hidden | {
            "port_security_enabled": False,
            "security_groups": [],
            "binding:host_id": "north",
        }
        for name, expected in {
            "vpn-gw": port
            | {
                "network_id": self.public_network["id"],
                "device_owner": "network:vpn_router_gateway",
                "device_id": router_id,
            },
            "vpn-ns": port
            | {
                "fixed_ips": [{"subnet_id": subnet["id"], "ip_address": HOP}],
                "device_owner": "network:vpn_namespace",
                "device_id": subnet["id"],
            },
            "vpn-transit-network": hidden | {"shared": False},
            "vpn-transit-subnet": {
                "project_id": "alice",
                "cidr": "169.254.0.0/28",
                "enable_dhcp": False,
            },
        }.items():
            self.assertEqual(parts[name] | expected, parts[name])
        (interface,) = self.admin.list(
            "ports", device_id=router_id, network_id=subnet["network_id"]
        )
        self.assertEqual(
            "169.254.0.1", interface["fixed_ips"][0]["ip_address"]
        )
        service = self.home.subnet_service
        self.assertEqual(
            {service["external_v4_ip"], service["external_v6_ip"]},
            {ip["ip_address"] for ip in parts["vpn-gw"]["fixed_ips"]},
        )

    def test_agent_is_told_the_ports_and_their_subnets(self):
        parts = self.parts(self.home.router_id)
        details = self.agents.call(
            "get_vpn_transit_network_details", router_id=self.home.router_id
        )
        for key, name in (("gw_port", "vpn-gw"), ("transit_port", "vpn-ns")):
            for field in ("id", "mac_address", "network_id"):
                self.assertEqual(parts[name][field], details[key][field])
        self.assertEqual(
            self.public_network["mtu"],
            details["external_network"]["mtu"],
        )
        v4, _ = details["gw_port"]["fixed_ips"]
        subnet = self.agents.call("get_subnet_info", subnet_id=v4["subnet_id"])
        self.assertEqual("172.24.4.1", subnet["gateway_ip"])
        self.assertIsNone(
            self.agents.call("get_subnet_info", subnet_id=case.UNKNOWN_ID)
        )
        with self.assertRaises(exceptions.RouterIsNotVPNExternal):
            self.agents.call(
                "get_vpn_transit_network_details", router_id=case.UNKNOWN_ID
            )

    def test_parts_cannot_be_removed_while_in_use(self):
        parts = self.parts(self.home.router_id)
        for collection, name, error_type in (
            ("ports", "vpn-gw", "ServicePortInUse"),
            ("ports", "vpn-ns", "ServicePortInUse"),
            ("subnets", "vpn-transit-subnet", "SubnetInUse"),
            ("networks", "vpn-transit-network", "VPNNetworkInUse"),
        ):
            with self.refused(409, error_type):
                self.admin.delete(collection, parts[name]["id"])
        subnet_id = parts["vpn-transit-subnet"]["id"]
        with self.refused(409, "SubnetInUse", "VPN"):
            sites.detach(self.user, self.home.router_id, subnet_id=subnet_id)

    def test_services_share_one_gateway_and_the_last_takes_it_away(self):
        before = self.stored()
        first, second = self.spare_service(), self.spare_service()
        self.assertEqual(first["external_v4_ip"], second["external_v4_ip"])
        self.user.delete(SERVICES, first["id"])
        self.assertEqual(4, len(self.parts(self.spare.router_id)))
        self.assertEqual(
            ["ACTIVE"], self.gateway_statuses(self.spare.router_id)
        )
        self.user.delete(SERVICES, second["id"])
        self.assertEqual(before, self.stored())

    def test_gateway_that_cannot_be_removed_is_swept_up_later(self):
        before = self.stored()
        service = self.spare_service()
        with self.failing("DELETE ON vpn_ext_gws"):
            self.user.delete(SERVICES, service["id"])
        self.assertEqual(
            ["ERROR"], self.gateway_statuses(self.spare.router_id)
        )
        self.ovn.maintain()
        self.assertEqual(before, self.stored())

    def test_failure_in_the_last_step_leaves_nothing(self):
        router_id = self.new_site("169.254.0.0/24").router_id
        with self.refused(400, "BadRequest", "overlaps"):
            self.create(SERVICES, router_id=router_id)

    def test_work_of_a_killed_server_is_cleared_away(self):
        router_id = self.spare.router_id
        before = self.stored()
        service = self.user.create(SERVICES, router_id=router_id)
        # As if it had died with all built, but nothing recorded.
        self.sql(
            "UPDATE vpn_ext_gws SET status = 'PENDING_CREATE',"
            " claimed_at = CURRENT_TIMESTAMP, gw_port_id = NULL,"
            " transit_port_id = NULL, transit_network_id = NULL,"
            " transit_subnet_id = NULL WHERE router_id = ?",
            router_id,
        )
        self.sql("DELETE FROM vpnservices WHERE id = ?", service["id"])
        self.sql(
            "DELETE FROM providerresourceassociations WHERE resource_id = ?",
            service["id"],
        )
        self.ovn.maintain()
        self.assertEqual(4, len(self.parts(router_id)))
        self.sql(
            "UPDATE vpn_ext_gws SET claimed_at = '2020-01-01'"
            " WHERE router_id = ?",
            router_id,
        )
        self.ovn.maintain()
        self.assertEqual(before, self.stored())

    def test_damaged_gateway_stops_its_tunnels_until_a_service_mends_it(self):
        router_id = self.home.router_id
        fields = {"peer_cidrs": "10.2.0.0/24"}
        connection = self.connect(**fields)
        self.sql(
            "UPDATE vpn_ext_gws SET status = 'ERROR', transit_port_id = NULL"
            " WHERE router_id = ?",
            router_id,
        )
        self.admin.delete("ports", self.parts(router_id)["vpn-ns"]["id"])
        self.sql("DELETE FROM routerroutes WHERE router_id = ?", router_id)

        def runs():
            return connection["id"] in self.agents.connections()

        self.server.run_timers()
        self.assertFalse(runs())
        with self.refused(409, "VPNGatewayInError"):
            self.connect(peer_address="203.0.113.1", **fields)
        self.create(SERVICES, router_id=router_id)
        self.assertEqual(["ACTIVE"], self.gateway_statuses(router_id))
        self.server.run_timers()
        self.assertTrue(runs())
        self.assertEqual(
            [{"destination": "10.2.0.0/24", "nexthop": HOP}],
            self.user.show("routers", router_id)["routes"],
        )

    def test_service_without_a_gateway_takes_no_connection_and_can_go(self):
        router_id = self.home.router_id
        fields = {"peer_cidrs": "10.2.0.0/24"}
        connection = self.connect(**fields)
        self.sql("DELETE FROM vpn_ext_gws WHERE router_id = ?", router_id)
        with self.refused(400, "RouterIsNotVPNExternal"):
            self.connect(peer_address="203.0.113.1", **fields)
        self.user.delete(CONNECTIONS, connection["id"])
        for service in (self.home.service, self.home.subnet_service):
            self.user.delete(SERVICES, service["id"])
        self.assertEqual({}, self.parts(router_id))
