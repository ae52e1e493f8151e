"""The two ends of a tunnel: the router's gateway, and the peer's name."""

from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import SERVICES
from tools.lab import services
from tools.lab import waiting

_SILENT_NAME_SERVER = """
import socket, time
server = socket.socket(type=socket.SOCK_DGRAM)
server.bind(("127.0.0.1", 53))
print("ready", flush=True)
server.recv(512)
print("asked", flush=True)
time.sleep(60)
"""


class GatewayTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        site = self.new_site("10.5.0.0/24")
        self.router_id = site.router["id"]
        self.service = self.create(
            SERVICES,
            self.admin,
            router_id=self.router_id,
            subnet_id=site.subnets[0]["id"],
        )

    def _connect(self, **changes):
        fields = {
            "vpnservice_id": self.service["id"],
            "peer_cidrs": "10.2.0.0/24",
        }
        return self.connect(self.admin, **fields, **changes)

    def _set_address(self, address):
        gateway = {
            "network_id": self.cloud.public_network["id"],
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
        self.agents.wait_for_casts(self.router_id, 2)
        sent = self.agents.connections()[connection["id"]]
        self.assertEqual("172.24.4.50", sent["external_ip"])
        with self.refused(400, "ExternalNetworkHasNoSubnet", "IPv6"):
            self._connect(peer_address="2001:db8:f::1")

    def test_service_or_the_clearing_of_the_gateway_wins(self):
        self.admin.delete(SERVICES, self.service["id"])
        service = {"vpnservice": {"router_id": self.router_id}}
        cleared = {"router": {"external_gateway_info": {}}}
        created, updated = self.race(
            (self.user, "POST", SERVICES, service),
            (self.user, "PUT", f"routers/{self.router_id}", cleared),
        )
        if created.status == 201:
            self.discard(SERVICES, created.body["vpnservice"]["id"])
        self.assertIn(
            (created.status, updated.status), ((201, 409), (400, 200))
        )


class PeerNameTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.node = self.cloud.controller
        self.node.set_hosts({"peer.example": "203.0.113.1"})

    def test_silent_name_server_holds_no_lock_and_gets_a_400(self):
        body = {
            "ipsec_site_connection": self.connection_fields(
                peer_address="slow.example"
            )
        }
        resolver = "/etc/resolv.conf"
        self.addCleanup(self.node.write, resolver, self.node.read(resolver))
        self.node.write(resolver, "nameserver 127.0.0.1\noptions timeout:30\n")
        server = services.Service(
            self.node,
            "dns",
            ["python3", "-c", _SILENT_NAME_SERVER],
            ready=lambda: "ready" in server.log(),
        )
        self.addCleanup(server.kill)
        server.start()

        def locks_during_the_lookup():
            waiting.wait_until(lambda: "asked" in server.log(), "a query")
            return self.sql(
                "SELECT trx_id FROM information_schema.innodb_trx"
                " WHERE trx_rows_locked"
            )

        response, locks = waiting.together(
            # Far less than the minute for which the resolver would wait.
            lambda: self.user.request("POST", CONNECTIONS, body, timeout=25),
            locks_during_the_lookup,
        )
        self.assertEqual("VPNPeerAddressNotResolved", response.error["type"])
        self.assertEqual([], locks)
