"""The two ends of a tunnel: the router's gateway, and the peer's name."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import SERVICES


class GatewayTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.router_id = self.spare.router_id
        self.service = self.spare_service(self.admin)

    def _connect(self, **changes):
        fields = {
            "vpnservice_id": self.service["id"],
            "peer_cidrs": "10.2.0.0/24",
        }
        return self.connect(self.admin, **fields, **changes)

    def _set_address(self, address):
        gateway = {
            "network_id": self.public_network["id"],
            "external_fixed_ips": [{"ip_address": address}],
        }
        self.admin.update(
            "routers", self.router_id, external_gateway_info=gateway
        )

    def _addresses(self):
        service = self.admin.show(SERVICES, self.service["id"])
        return service["external_v4_ip"], service["external_v6_ip"]

    def test_new_address_reaches_the_service_and_its_tunnels(self):
        connection = self._connect()
        self._set_address("172.24.4.50")
        self.assertEqual(("172.24.4.50", None), self._addresses())
        self.assertEqual(["north"] * 2, self.agents.notified(self.router_id))
        sent = self.agents.connections()[connection["id"]]
        self.assertEqual("172.24.4.50", sent["external_ip"])
        with self.refused(400, "ExternalNetworkHasNoSubnet", "IPv6"):
            self._connect(peer_address="2001:db8:f::1")

    def test_address_that_went_stale_earlier_is_mended(self):
        right = self._addresses()
        self.tamper(
            "vpnservices", self.service["id"], external_v4_ip="1.2.3.4"
        )
        self.server.run_timers()
        self.assertEqual(["north"], self.agents.notified(self.router_id))
        self.assertEqual(right, self._addresses())

    def test_gateway_outlasts_an_admins_service(self):
        with self.refused(409, "RouterInUse", self.service["id"]):
            self.user.update(
                "routers", self.router_id, external_gateway_info={}
            )
        (port,) = self.admin.list(
            "ports",
            device_id=self.router_id,
            device_owner="network:router_gateway",
        )
        with self.refused(409, "RouterInUse"):
            self.admin.update("ports", port["id"], device_owner="")
        self.admin.update("routers", self.router_id, admin_state_up=False)
        with self.refused(409, "RouterInUse"):
            self.admin.update("routers", self.router_id, distributed=True)


class PeerNameTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.dns["peer.example"] = ["203.0.113.1"]

    def _stored_address(self):
        (row,) = self.sql("SELECT peer_address FROM ipsec_site_connections")
        return row["peer_address"]

    def test_name_is_shown_and_its_address_stored(self):
        connection = self.connect(peer_address="peer.example")
        self.assertEqual("203.0.113.1", self._stored_address())
        self.assertEqual(
            [connection],
            self.user.list(CONNECTIONS, peer_address="peer.example"),
        )
        reply = self.user.update(
            CONNECTIONS, connection["id"], peer_address="203.0.113.1"
        )
        self.assertEqual("203.0.113.1", reply["peer_address"])

    def test_name_that_stops_resolving_keeps_its_address(self):
        connection = self.connect(peer_address="peer.example")
        self.dns.clear()
        self.server.run_timers()
        self.assertIn("no usable address", self.log)
        self.user.update(
            CONNECTIONS,
            connection["id"],
            peer_address="peer.example",
            mtu=1400,
        )
        self.assertEqual("203.0.113.1", self._stored_address())
        with self.refused(400, "VPNPeerAddressNotResolved", "peer.example"):
            self.connect(peer_address="peer.example")

    def test_name_gets_an_address_of_a_version_that_the_service_has(self):
        self.tamper(
            "vpnservices", self.home.service["id"], external_v4_ip=None
        )
        self.dns["peer.example"].append("2001:db8:f::1")
        self.connect(peer_address="peer.example")
        self.assertEqual("2001:db8:f::1", self._stored_address())

    def test_timer_outlasts_a_failure(self):
        self.connect(peer_address="peer.example")
        self.dns["peer.example"] = ["203.0.113.2"]
        with self.failing("UPDATE ON ipsec_site_connections"):
            self.server.run_timers()
        self.assertIn("injected fault", self.log)
        self.server.run_timers()
        self.assertEqual("203.0.113.2", self._stored_address())

    def test_names_are_resolved_on_a_timer_that_does_nothing_else(self):
        connection = self.connect(peer_address="peer.example")
        self.dns["peer.example"] = ["203.0.113.2"]
        self.l3_agents.bind(self.home.router_id)
        (timer,) = (
            worker
            for worker in self.server.plugin.get_workers()
            if worker.desc == "VPN peer names"
        )
        timer._check_func()
        self.assertEqual("203.0.113.2", self._stored_address())
        self.assertEqual(
            "PENDING_CREATE", self.status_of(CONNECTIONS, connection)
        )
