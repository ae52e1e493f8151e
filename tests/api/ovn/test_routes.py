"""The static routes that lead an OVN router's traffic to its VPN."""

from unittest import mock

from neutron.conf.db import extraroute_db
from neutron.quota import resource_registry
from neutron_lib.callbacks import events
from neutron_lib.callbacks import registry
from neutron_lib.callbacks import resources

from neutron_vpnaas.server.desired import notifier
from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES

HOP = "169.254.0.2"


class RouteTest(case.OvnTestCase):
    def _routes(self):
        """The router's static routes, which OVN must have too."""
        router = self.user.show("routers", self.home.router_id)
        routes = {(r["destination"], r["nexthop"]) for r in router["routes"]}
        rows = self.ovn.nb_ovn.router(router["id"]).static_routes
        in_ovn = [(row.ip_prefix, row.nexthop) for row in rows]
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

    def test_change_is_retried_if_neutron_hides_a_deadlock(self):
        aborted = []

        def abort_once(*_, payload):
            if not aborted:
                aborted.append(True)
                connection = payload.context.session.connection()
                connection.exec_driver_sql("ROLLBACK")
                connection.exec_driver_sql("BEGIN")

        registry.subscribe(abort_once, resources.ROUTER, events.AFTER_UPDATE)
        self.addCleanup(registry.unsubscribe_all, abort_once)
        created = self.connect()
        self.assertTrue(aborted)
        self.assertEqual([created], self.user.list(CONNECTIONS))
        self.assertEqual({("10.2.0.0/24", HOP)}, self._routes())

    def test_neutron_updates_the_router_once_and_after_the_agent_is_told(self):
        told, updates = [], []

        def tell(*_):
            told.append(True)
            # The maintenance worker may write the route to OVN first.
            self.ovn.maintain()

        def note(*_, payload):
            updates.append((len(told), len(payload.latest_state["routes"])))

        registry.subscribe(note, resources.ROUTER, events.AFTER_UPDATE)
        self.addCleanup(registry.unsubscribe_all, note)
        with mock.patch.object(notifier, "router_changed", tell):
            self.connect()
            self.connect(peer_address="192.0.2.77", peer_id="192.0.2.77")
        self.assertEqual([(1, 1)], updates)

    def test_neutron_without_a_route_quota_has_its_option_obeyed(self):
        cidrs = [f"10.20.{n}.0/24" for n in range(31)]
        extraroute_db.register_db_extraroute_opts()
        known = resource_registry.get_all_resources()
        with mock.patch.dict(known):
            del known["router_route"]
            with self.refused(400, "RoutesExhausted"):
                self.connect(peer_cidrs=cidrs)
            self.connect(peer_cidrs=cidrs[:30])

    def test_stored_route_with_host_bits_counts_as_the_connections(self):
        connection = self.connect()
        self.sql("UPDATE routerroutes SET destination = '10.2.0.7/24'")
        with self.refused(409, "RouteInUseByVPN", "10.2.0.0/24"):
            self._set_routes()
        self.user.delete(CONNECTIONS, connection["id"])
        self.assertEqual(set(), self._routes())

    def test_route_quota_refuses_growth_but_never_a_deletion(self):
        cidrs = [f"10.20.{n}.0/24" for n in range(31)]
        with self.refused(409, "OverQuota", "router_route"):
            self.connect(peer_cidrs=cidrs)
        self.connect(peer_cidrs=cidrs[:2])
        connection = self.connect()
        self.admin.update("quotas", "alice", router_route=1, force=True)
        self.user.delete(CONNECTIONS, connection["id"])
        self.assertEqual({(cidr, HOP) for cidr in cidrs[:2]}, self._routes())

    def test_vpn_does_not_need_the_routers_own_gateway(self):
        router_id = self.home.router_id
        self.user.update("routers", router_id, external_gateway_info={})
        self.assertIn(self.connect()["id"], self.agents.connections())

    def test_subnets_of_the_transit_link_are_refused(self):
        with self.refused(400, "VPNSubnetNotSupported", "169.254.0.0/28"):
            self.connect(peer_cidrs="169.254.0.0/30")


class Ipv6Test(case.OvnTestCase):
    def test_link_comes_with_the_first_connection_that_is_stored(self):
        router_id = self.home.router_id
        local = self.group("subnet", self.home.subnets[2]["id"])
        cidrs = [f"fd00:2:{n + 1}::/64" for n in range(31)]
        one, too_many = (
            self.group("cidr", cidrs[0]),
            self.group("cidr", *cidrs),
        )
        with self.refused(409, "OverQuota", "router_route"):
            self.connect(local_ep_group_id=local, peer_ep_group_id=too_many)
        connection = self.connect(
            local_ep_group_id=local, peer_ep_group_id=one
        )
        self.assertEqual(
            [{"destination": cidrs[0], "nexthop": "fd76:706e:6161::2"}],
            self.user.show("routers", router_id)["routes"],
        )
        with self.refused(409, "RouteInUseByVPN"):
            self.user.update("routers", router_id, routes=[])
        self.user.delete(CONNECTIONS, connection["id"])
        for service in (self.home.service, self.home.subnet_service):
            self.user.delete(SERVICES, service["id"])
        names = {subnet["name"] for subnet in self.admin.list("subnets")}
        self.assertEqual({""}, names)

    def test_connection_that_upstream_stored_gets_its_link_and_route(self):
        connection = self.connect()
        router_id = self.home.router_id
        self.sql("UPDATE routerroutes SET destination = 'fd00:2::/64'")
        self.tamper(
            "ipsec_site_connections",
            connection["id"],
            local_ep_group_id=self.group("subnet", self.home.subnets[2]["id"]),
            peer_ep_group_id=self.group("cidr", "fd00:2::/64"),
        )
        mended = {"destination": "fd00:2::/64", "nexthop": "fd76:706e:6161::2"}
        self.ovn.maintain()
        self.assertEqual(
            [mended], self.user.show("routers", router_id)["routes"]
        )
        details = self.agents.call(
            "get_vpn_transit_network_details", router_id=router_id
        )
        self.assertEqual(
            [HOP, mended["nexthop"]],
            [ip["ip_address"] for ip in details["transit_port"]["fixed_ips"]],
        )
