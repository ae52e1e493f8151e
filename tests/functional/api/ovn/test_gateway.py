"""The ports, network and routes that give an OVN router its VPN."""

from tests.functional import selection
from tests.functional.api import agents
from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import SERVICES
from tools.lab import waiting

HOP = "169.254.0.2"


class GatewayTestCase(case.OvnTestCase):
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
            "SELECT status FROM vpn_ext_gws WHERE router_id = %s", router_id
        )
        return [row["status"] for row in rows]


@selection.ci("It needs an OVN cloud of its own.")
class BuildTest(GatewayTestCase):
    def test_objects_have_the_names_and_owners_that_agents_expect(self):
        router_id = self.home.router_id
        parts = self.parts(router_id)
        subnet = parts["vpn-transit-subnet"]
        hidden = {"project_id": ""}
        port = hidden | {
            "port_security_enabled": False,
            "security_groups": [],
            "binding:vif_type": "ovs",
            "binding:host_id": parts["vpn-gw"]["binding:host_id"],
        }
        for name, expected in {
            "vpn-gw": port
            | {
                "network_id": self.cloud.public_network["id"],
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
            self.cloud.public_network["mtu"],
            details["external_network"]["mtu"],
        )
        v4, _ = details["gw_port"]["fixed_ips"]
        subnet = self.agents.call("get_subnet_info", subnet_id=v4["subnet_id"])
        self.assertEqual("172.24.4.1", subnet["gateway_ip"])
        self.assertIsNone(
            self.agents.call("get_subnet_info", subnet_id=case.UNKNOWN_ID)
        )
        error = self.assertRaises(
            agents.Refused,
            self.agents.call,
            "get_vpn_transit_network_details",
            router_id=case.UNKNOWN_ID,
        )
        self.assertEqual("RouterIsNotVPNExternal", str(error))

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
            self.detach(self.home.router_id, subnet_id=subnet_id)

    def test_racing_requests_share_one_gateway_and_leave_nothing(self):
        router_id = self.new_site().router["id"]
        before = self.stored()
        body = {"vpnservice": {"router_id": router_id}}
        create = (self.user, "POST", SERVICES, body)

        def delete(response):
            path = f"{SERVICES}/{response.body['vpnservice']['id']}"
            return self.user, "DELETE", path

        first = self.race(create, create, create)
        self.assertEqual([201] * 3, [each.status for each in first])
        self.assertEqual(
            1,
            len({each.body["vpnservice"]["external_v4_ip"] for each in first}),
        )
        *deleted, last = self.race(*map(delete, first), create)
        self.assertEqual([204] * 3, [each.status for each in deleted])
        self.assertEqual(4, len(self.parts(router_id)))
        self.assertEqual(["ACTIVE"], self.gateway_statuses(router_id))
        self.race(delete(last))
        self.assertEqual(before, self.stored())

    def test_failure_in_the_last_step_leaves_nothing(self):
        router_id = self.new_site("169.254.0.0/24").router["id"]
        with self.refused(400, "BadRequest", "overlaps"):
            self.create(SERVICES, router_id=router_id)

    def test_work_of_a_killed_server_is_cleared_away(self):
        router_id = self.new_site().router["id"]
        before = self.stored()
        service = self.user.create(SERVICES, router_id=router_id)
        # As if it had died with all built, but nothing recorded.
        self.sql(
            "UPDATE vpn_ext_gws SET status = 'PENDING_CREATE',"
            " claimed_at = UTC_TIMESTAMP(), gw_port_id = NULL,"
            " transit_port_id = NULL, transit_network_id = NULL,"
            " transit_subnet_id = NULL WHERE router_id = %s",
            router_id,
        )
        self.sql("DELETE FROM vpnservices WHERE id = %s", service["id"])
        self.sql(
            "DELETE FROM providerresourceassociations WHERE resource_id = %s",
            service["id"],
        )
        self.sql(
            "UPDATE vpn_ext_gws SET claimed_at = '2020-01-01'"
            " WHERE router_id = %s",
            router_id,
        )
        waiting.wait_until(
            lambda: not self.gateway_statuses(router_id), "the sweep", 90
        )
        self.assertEqual(before, self.stored())

    @selection.long("It waits for a periodic repair.")
    def test_damaged_gateway_stops_its_tunnels_until_a_service_mends_it(self):
        site = self.new_site("10.5.0.0/24")
        router_id, subnet_id = site.router["id"], site.subnets[0]["id"]
        service = self.create(
            SERVICES, router_id=router_id, subnet_id=subnet_id
        )
        fields = {"vpnservice_id": service["id"], "peer_cidrs": "10.2.0.0/24"}
        connection = self.connect(**fields)
        self.sql(
            "UPDATE vpn_ext_gws SET status = 'ERROR', transit_port_id = NULL"
            " WHERE router_id = %s",
            router_id,
        )
        self.admin.delete("ports", self.parts(router_id)["vpn-ns"]["id"])
        self.sql("DELETE FROM routerroutes WHERE router_id = %s", router_id)

        def runs():
            return connection["id"] in self.agents.connections()

        waiting.wait_until(lambda: not runs(), "the tunnel to be left out")
        with self.refused(409, "VPNGatewayInError"):
            self.connect(peer_address="203.0.113.1", **fields)
        self.create(SERVICES, router_id=router_id)
        self.assertEqual(["ACTIVE"], self.gateway_statuses(router_id))
        waiting.wait_until(runs, "the tunnel to be sent again")
        self.assertEqual(
            [{"destination": "10.2.0.0/24", "nexthop": HOP}],
            self.user.show("routers", router_id)["routes"],
        )

    @selection.long("Neutron is slow to build its routers and networks.")
    def test_service_without_a_gateway_takes_no_connection_and_can_go(self):
        site = self.new_site("10.5.0.0/24")
        router_id, subnet_id = site.router["id"], site.subnets[0]["id"]
        service = self.create(
            SERVICES, router_id=router_id, subnet_id=subnet_id
        )
        fields = {"vpnservice_id": service["id"], "peer_cidrs": "10.2.0.0/24"}
        connection = self.connect(**fields)
        self.sql("DELETE FROM vpn_ext_gws WHERE router_id = %s", router_id)
        with self.refused(400, "RouterIsNotVPNExternal"):
            self.connect(peer_address="203.0.113.1", **fields)
        self.user.delete(CONNECTIONS, connection["id"])
        self.user.delete(SERVICES, service["id"])
        self.assertEqual({}, self.parts(router_id))


@selection.ci("It needs an OVN cloud of its own.")
class RouteTest(GatewayTestCase):
    def _routes(self):
        """The router's static routes, which OVN must have too."""
        router = self.user.show("routers", self.home.router_id)
        routes = {(r["destination"], r["nexthop"]) for r in router["routes"]}
        listed = self.cloud.controller.run(
            "ovn-nbctl", "lr-route-list", f"neutron-{router['id']}"
        ).stdout
        in_ovn = [
            tuple(line.split()[:2])
            for line in listed.splitlines()
            if "dst-ip" in line and "/0 " not in line
        ]
        self.assertEqual(sorted(routes), sorted(in_ovn))
        return routes

    def _set_routes(self, *routes):
        listed = [{"destination": to, "nexthop": hop} for to, hop in routes]
        self.user.update("routers", self.home.router_id, routes=listed)

    def test_routes_follow_the_peer_cidrs_of_all_connections(self):
        own = ("10.2.0.0/24", "10.1.0.9")
        self._set_routes(own)
        first = self.connect(admin_state_up=False)
        second = self.connect(peer_cidrs=["10.2.0.7/24", "10.3.0.0/24"])
        shared = ("10.2.0.0/24", HOP)
        self.assertEqual({own, shared, ("10.3.0.0/24", HOP)}, self._routes())
        self.user.update(CONNECTIONS, second["id"], peer_cidrs="10.4.0.0/24")
        moved = ("10.4.0.0/24", HOP)
        self.assertEqual({own, shared, moved}, self._routes())
        with self.refused(409, "RouteInUseByVPN", "10.4.0.0/24"):
            self._set_routes(own, shared)
        self._set_routes(shared, moved)
        self.user.delete(CONNECTIONS, first["id"])
        self.assertEqual({moved}, self._routes())
        self.user.delete(CONNECTIONS, second["id"])
        self.assertEqual(set(), self._routes())

    def test_stored_route_with_host_bits_counts_as_the_connections(self):
        connection = self.connect()
        self.sql("UPDATE routerroutes SET destination = '10.2.0.7/24'")
        with self.refused(409, "RouteInUseByVPN", "10.2.0.0/24"):
            self._set_routes()
        self.user.delete(CONNECTIONS, connection["id"])
        self.assertEqual(set(), self._routes())

    def test_racing_connections_all_get_their_routes(self):
        cidrs = [f"10.{n}.0.0/24" for n in range(20, 24)]
        waiting.together(
            *(lambda c=cidr: self.connect(peer_cidrs=c) for cidr in cidrs)
        )
        self.assertEqual({(cidr, HOP) for cidr in cidrs}, self._routes())

    def test_route_quota_refuses_growth_but_never_a_deletion(self):
        cidrs = [f"10.20.{n}.0/24" for n in range(31)]
        with self.refused(409, "OverQuota", "router_route"):
            self.connect(peer_cidrs=cidrs)
        self.connect(peer_cidrs=cidrs[:2])
        connection = self.connect()
        self.addCleanup(self.admin.delete, "quotas", "alice")
        self.admin.update("quotas", "alice", router_route=1, force=True)
        self.user.delete(CONNECTIONS, connection["id"])
        self.assertEqual({(cidr, HOP) for cidr in cidrs[:2]}, self._routes())

    def test_vpn_does_not_need_the_routers_own_gateway(self):
        router_id = self.home.router_id
        gateway = {"network_id": self.cloud.public_network["id"]}
        self.addCleanup(
            self.user.update,
            "routers",
            router_id,
            external_gateway_info=gateway,
        )
        self.user.update("routers", router_id, external_gateway_info={})
        self.assertIn(self.connect()["id"], self.agents.connections())

    def test_subnets_of_the_transit_link_are_refused(self):
        with self.refused(400, "VPNSubnetNotSupported", "169.254.0.0/28"):
            self.connect(peer_cidrs="169.254.0.0/30")


@selection.ci("It needs an OVN cloud of its own.")
class Ipv6Test(GatewayTestCase):
    @selection.long("Neutron is slow to build its routers and networks.")
    def test_link_comes_with_the_first_connection_that_is_stored(self):
        site = self.new_site("fd00:5::/64")
        router_id, subnet_id = site.router["id"], site.subnets[0]["id"]
        before = self.stored()
        service = self.create(
            SERVICES, router_id=router_id, subnet_id=subnet_id
        )

        def connect(count):
            cidrs = [f"fd00:2:{n + 1}::/64" for n in range(count)]
            return self.connect(vpnservice_id=service["id"], peer_cidrs=cidrs)

        def routes():
            return self.user.show("routers", router_id)["routes"]

        with self.refused(409, "OverQuota", "router_route"):
            connect(31)
        connection = connect(1)
        expected = [
            {"destination": "fd00:2:1::/64", "nexthop": "fd76:706e:6161::2"}
        ]
        self.assertEqual(expected, routes())
        with self.refused(409, "RouteInUseByVPN"):
            self.user.update("routers", router_id, routes=[])
        self.user.delete(CONNECTIONS, connection["id"])
        self.user.delete(SERVICES, service["id"])
        self.assertEqual(before, self.stored())

    def test_connection_that_upstream_stored_gets_its_link_and_route(self):
        connection = self.connect()
        router_id = self.home.router_id
        self.sql("UPDATE routerroutes SET destination = 'fd00:2::/64'")
        self.tamper(
            "ipsec_site_connections",
            connection["id"],
            local_ep_group_id=self.group(
                "subnet", self.home.site.subnets[2]["id"]
            ),
            peer_ep_group_id=self.group("cidr", "fd00:2::/64"),
        )
        self.addCleanup(self.discard, CONNECTIONS, connection["id"])
        mended = {"destination": "fd00:2::/64", "nexthop": "fd76:706e:6161::2"}
        waiting.wait_until(
            lambda: self.user.show("routers", router_id)["routes"] == [mended],
            "the route",
        )
        details = self.agents.call(
            "get_vpn_transit_network_details", router_id=router_id
        )
        self.assertEqual(
            [HOP, mended["nexthop"]],
            [ip["ip_address"] for ip in details["transit_port"]["fixed_ips"]],
        )
