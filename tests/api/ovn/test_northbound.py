"""The VPN's rows in OVN's Northbound database, and their repair."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.harness import northbound

HOP = "169.254.0.2"
TO_THE_VPN = "ip4.src == {10.1.0.0/24} && ip4.dst == {10.2.0.0/24}"


class NorthboundTest(case.OvnTestCase):
    def setUp(self):
        super().setUp()
        self.northbound = self.ovn.nb_ovn
        self.router = self.northbound.router(self.home.router_id)

    def _rerouted(self):
        rows = self.router.policies
        return [row.match for row in rows if row.nexthops == [HOP]]

    def _routed(self):
        rows = self.router.static_routes
        return [row.ip_prefix for row in rows if row.nexthop == HOP]

    def _assert_leads_to_the_vpn(self):
        self.assertEqual([TO_THE_VPN], self._rerouted())
        self.assertEqual(["10.2.0.0/24"], self._routed())

    def test_policies_come_and_go_with_the_connection(self):
        connection = self.connect()
        self._assert_leads_to_the_vpn()
        self.user.delete(CONNECTIONS, connection["id"])
        self.assertEqual([], self.router.policies + self.router.static_routes)

    def test_change_during_an_outage_is_stored_and_reaches_ovn_later(self):
        self.northbound.idl.connected = False
        self.connect()
        self.assertIn("OVN lacks a change", self.log)
        self.ovn.maintain()
        self.assertIn("cannot update OVN", self.log)
        self.assertEqual([], self.router.policies)
        self.northbound.idl.connected = True
        self.ovn.maintain()
        self._assert_leads_to_the_vpn()

    def test_lost_rows_are_put_back_by_the_worker_with_the_lock(self):
        self.connect()
        self.router.policies, self.router.static_routes = [], []
        self.ovn.maintain(has_lock=False)
        self.assertEqual([], self.router.policies)
        self.ovn.maintain()
        self._assert_leads_to_the_vpn()

    def test_stale_rows_go_and_those_of_others_stay(self):
        self.connect()
        foreign = northbound.Row(external_ids={}, nexthops=[])
        self.router.policies.append(foreign)
        self.sql("DELETE FROM ipsec_site_connections")
        self.sql("DELETE FROM routerroutes")
        self.ovn.maintain()
        self.assertEqual([foreign], self.router.policies)
        self.assertEqual([], self._routed())

    def test_lost_transit_network_is_put_back(self):
        def names():
            rows = self.northbound.rows
            return {table: set(rows[table]) for table in rows}

        before = names()
        (network,) = self.admin.list(
            "networks", name=f"vpn-transit-network-{self.home.router_id}"
        )
        ports = self.admin.list("ports", network_id=network["id"])
        rows = self.northbound.rows
        del rows["Logical_Switch"][f"neutron-{network['id']}"]
        for port in ports:
            del rows["Logical_Switch_Port"][port["id"]]
        self.ovn.maintain()
        self.assertEqual(before, names())
        types = [rows["Logical_Switch_Port"][p["id"]].type for p in ports]
        self.assertEqual(["", "router"], sorted(types))
        for port in ports:
            rows["Logical_Router_Port"].pop(f"lrp-{port['id']}", None)
        self.ovn.maintain()
        self.assertEqual(before, names())

    def test_router_need_not_learn_the_mac_address_of_the_vpn(self):
        name = f"vpn-ns-{self.home.router_id}"
        (port,) = self.admin.list("ports", name=name)
        self.ovn.maintain()
        self.ovn.maintain()
        self.assertEqual(
            {port["id"]: [f"{port['mac_address']} {HOP}", "unknown"]},
            {
                row.name: row.addresses
                for row in self.northbound.rows["Logical_Switch_Port"].values()
                if row.addresses != ["unknown"]
            },
        )
