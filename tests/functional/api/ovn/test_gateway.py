"""The ports, network and routes that give an OVN router its VPN."""

from tests.functional import selection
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
    def test_both_ports_are_bound_on_one_host(self):
        parts = self.parts(self.home.router_id)
        ports = [parts["vpn-gw"], parts["vpn-ns"]]
        self.assertEqual(["ovs"] * 2, [p["binding:vif_type"] for p in ports])
        self.assertEqual(*(port["binding:host_id"] for port in ports))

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

    @selection.long("Neutron is slow to build its routers.")
    def test_first_service_or_the_routers_deletion_wins(self):
        for _ in range(5):
            router_id = self.new_site().router["id"]
            body = {"vpnservice": {"router_id": router_id}}
            created, deleted = self.race(
                (self.user, "POST", SERVICES, body),
                (self.user, "DELETE", f"routers/{router_id}"),
            )
            if created.status != 201:
                self.assertEqual(204, deleted.status, created.body)
                continue
            self.assertEqual(409, deleted.status)
            router = self.user.show("routers", router_id)
            self.assertTrue(router["external_gateway_info"])
            self.user.delete(SERVICES, created.body["vpnservice"]["id"])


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

    def test_racing_connections_all_get_their_routes(self):
        cidrs = [f"10.{n}.0.0/24" for n in range(20, 24)]
        waiting.together(
            *(lambda c=cidr: self.connect(peer_cidrs=c) for cidr in cidrs)
        )
        self.assertEqual({(cidr, HOP) for cidr in cidrs}, self._routes())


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
