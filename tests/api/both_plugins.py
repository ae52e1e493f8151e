"""Behaviour that the tests of each plugin run."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.case import SERVICES
from tests.api.harness import sites


class Basics:
    def test_extensions_are_advertised(self):
        aliases = {each["alias"] for each in self.user.list("extensions")}
        if self.settings.plugin == "ovn-vpnaas":
            aliases ^= {
                *("vpn-agent-scheduler", "vpn-agent-move"),
                "vpn-agent-registrations",
            }
        self.assertEqual(
            {
                *("vpnaas", "vpn-endpoint-groups", "vpn-flavors"),
                *("vpn-aes-ctr", "vpn-aes-ccm-gcm", "vpn-diagnostics"),
                *("vpn-generations", "vpn-no-sha1-3des", "vpn-no-pfs"),
                *("vpn-key-ids", "vpn-dynamic-peers", "vpn-live-edits"),
                *("vpn-additional-proposals", "vpn-key-rotation"),
                *("vpn-route-based", "vpn-certificates", "vpn-post-quantum"),
                *("vpn-statistics", "vpn-history", "vpn-timestamps"),
                "vpn-connection-filters",
            },
            {alias for alias in aliases if alias.startswith("vpn")},
        )
        self.assertIn("service-type", aliases)

    def test_policy_needs_only_a_name(self):
        for collection in (IKE_POLICIES, IPSEC_POLICIES):
            policy = self.create(collection, name="plain")
            self.assertEqual("sha256", policy["auth_algorithm"])

    def test_3des_is_denied(self):
        with self.refused(400, "VPNAlgorithmDenied", "3des"):
            self.create(IKE_POLICIES, encryption_algorithm="3des")

    def test_connection_with_ah_and_esp_is_refused(self):
        policy = self.create(IPSEC_POLICIES, transform_protocol="ah-esp")
        with self.refused(400, "IpsecValidationFailure", "ah-esp"):
            self.connect(ipsecpolicy_id=policy["id"])

    def test_ikev1_with_algorithms_that_it_lacks_is_refused(self):
        for field, value in (
            ("encryption_algorithm", "aes-256-gcm-16"),
            ("auth_algorithm", "aes-xcbc"),
        ):
            policy = self.create(IKE_POLICIES, **{field: value})
            with self.refused(400, "VPNCombinationNotSupported", value):
                self.connect(ikepolicy_id=policy["id"])
        self.user.update(IKE_POLICIES, policy["id"], ike_version="v2")
        self.connect(ikepolicy_id=policy["id"])

    def test_transport_mode_is_only_for_the_peer_itself(self):
        policy = self.create(IPSEC_POLICIES, encapsulation_mode="transport")
        refusal = (400, "VPNCombinationNotSupported", "need tunnel mode")
        with self.refused(*refusal):
            self.connect(ipsecpolicy_id=policy["id"])
        connection = self.connect(
            ipsecpolicy_id=policy["id"], peer_cidrs="203.0.113.9/32"
        )
        with self.refused(*refusal):
            self.user.update(
                CONNECTIONS, connection["id"], peer_address="203.0.113.1"
            )

    def test_service_needs_a_router_with_a_gateway(self):
        router = self.user.create("routers")
        with self.refused(400, "RouterIsNotExternal"):
            self.create(SERVICES, router_id=router["id"])

    def test_all_services_of_a_router_reach_its_agent(self):
        first = self.connect(admin_state_up=False)
        second = self.connect(peer_cidrs=["10.4.0.9/24"])
        sent = self.agents.connections()
        self.assertFalse(sent[first["id"]]["admin_state_up"])
        self.assertEqual(["10.1.1.0/24"], sent[second["id"]]["local_cidrs"])
        self.assertEqual(["10.4.0.0/24"], sent[second["id"]]["peer_cidrs"])
        self.assertEqual(
            self.home.service["external_v4_ip"],
            sent[second["id"]]["external_ip"],
        )

    def test_ipv6_peer_gets_the_ipv6_address(self):
        connection = self.connect(peer_address="2001:DB8:F::1")
        self.assertEqual("2001:DB8:F::1", connection["peer_address"])
        sent = self.agents.connections()[connection["id"]]
        self.assertEqual(
            ("2001:db8:f::1", self.home.service["external_v6_ip"]),
            (sent["peer_address"], sent["external_ip"]),
        )

    def test_changes_that_matter_are_cast_to_the_routers_agent(self):
        router_id, service = self.home.router_id, self.home.subnet_service
        connection = self.connect(peer_cidrs=["10.2.0.0/24"])
        self.assertEqual(["north"], self.agents.notified(router_id))
        self.user.update(
            SERVICES, service["id"], name="n", admin_state_up=True
        )
        self.user.update(CONNECTIONS, connection["id"], name="n", psk=case.KEY)
        self.assertEqual([], self.agents.messages())
        self.user.update(CONNECTIONS, connection["id"], psk="another")
        self.user.update(SERVICES, service["id"], admin_state_up=False)
        self.user.delete(CONNECTIONS, connection["id"])
        self.user.delete(SERVICES, service["id"])
        self.assertEqual(["north"] * 4, self.agents.notified(router_id))

    def test_change_is_stored_while_the_broker_is_away(self):
        self.broker.outage = ConnectionError()
        connection = self.connect()
        self.assertIn("could not notify", self.log)
        self.assertEqual([connection], self.user.list(CONNECTIONS))

    def test_moved_peer_name_reaches_the_agent(self):
        self.dns["peer.example"] = ["203.0.113.1"]
        connection = self.connect(peer_address="Peer.Example")
        self.assertEqual("203.0.113.1", self._sent_peer(connection))
        self.agents.messages()
        self.dns["peer.example"] = ["203.0.113.2"]
        for _ in range(2):
            self.server.run_timers()
        self.assertEqual(["north"], self.agents.notified(self.home.router_id))
        self.assertEqual("203.0.113.2", self._sent_peer(connection))
        shown = self.user.show(CONNECTIONS, connection["id"])
        self.assertEqual("Peer.Example", shown["peer_address"])

    def _sent_peer(self, connection):
        return self.agents.connections()[connection["id"]]["peer_address"]


class Guards:
    def _interface(self, subnet):
        (port,) = self.user.list(
            "ports",
            device_id=self.home.router_id,
            fixed_ips=f"subnet_id={subnet['id']}",
        )
        return port

    def _assert_stays_attached(self, subnet, error_type):
        router_id, port = self.home.router_id, self._interface(subnet)
        with self.refused(409, error_type):
            sites.detach(self.user, router_id, subnet_id=subnet["id"])
        with self.refused(409, error_type):
            sites.detach(self.user, router_id, port_id=port["id"])
        elsewhere = self.user.create(
            "subnets",
            network_id=subnet["network_id"],
            ip_version=4,
            cidr="10.7.0.0/24",
        )
        for edit in (
            {"device_owner": ""},
            {"device_id": ""},
            {"fixed_ips": [{"subnet_id": elsewhere["id"]}]},
        ):
            with self.refused(409, error_type):
                self.admin.update("ports", port["id"], **edit)
        self.user.update(
            "ports", port["id"], name="n", fixed_ips=port["fixed_ips"]
        )

    def test_subnet_of_a_service_stays_on_the_router(self):
        subnet = self.home.subnets[1]
        self._assert_stays_attached(subnet, "SubnetInUseByVPNService")

    def test_local_subnet_of_an_admins_connection_stays_on_the_router(self):
        self.connect(self.admin)
        subnet = self.home.subnets[0]
        self._assert_stays_attached(subnet, "SubnetInUseByIPsecSiteConnection")

    def test_subnet_can_leave_a_router_that_has_no_tunnel_for_it(self):
        self.connect()
        subnet = self.home.subnets[0]
        router = self.user.create("routers")
        port = self.user.create("ports", network_id=subnet["network_id"])
        path = f"routers/{router['id']}/add_router_interface"
        self.user.call("PUT", path, {"port_id": port["id"]})
        sites.detach(self.user, router["id"], subnet_id=subnet["id"])
        self.assertEqual([], self.user.list("ports", device_id=router["id"]))

    def test_subnet_in_a_group_outlasts_its_network(self):
        network = self.user.create("networks")
        subnets = [
            self.user.create(
                "subnets", network_id=network["id"], ip_version=4, cidr=cidr
            )
            for cidr in ("10.6.0.0/24", "10.6.1.0/24")
        ]
        group_id = self.group("subnet", subnets[1]["id"], api=self.admin)
        reason = f"it is used by VPN endpoint group {group_id}."
        with self.refused(409, "SubnetInUse", reason):
            self.user.delete("subnets", subnets[1]["id"])
        with self.refused(409, "SubnetInUse", reason):
            self.user.delete("networks", network["id"])
        self.admin.delete(GROUPS, group_id)
        self.user.delete("networks", network["id"])

    def test_router_outlasts_an_admins_service(self):
        router_id = self.new_site().router_id
        own = self.create(SERVICES, router_id=router_id)
        admins = self.create(SERVICES, self.admin, router_id=router_id)
        self.user.delete(SERVICES, own["id"])
        with self.refused(409, "RouterInUse"):
            self.user.delete("routers", router_id)
        address = f"ip_address={admins['external_v4_ip']}"
        self.assertEqual(1, len(self.admin.list("ports", fixed_ips=address)))
        self.admin.delete(SERVICES, admins["id"])
        self.user.delete("routers", router_id)


class BrokenRows:
    def _assert_left_out_alone(self, broken, healthy, reason):
        sent = self.agents.connections()
        self.assertIn(healthy["id"], sent)
        self.assertNotIn(broken["id"], sent)
        self.assertEqual("ERROR", self.status_of(CONNECTIONS, broken))
        self.assertEqual(
            "PENDING_CREATE", self.status_of(CONNECTIONS, healthy)
        )
        self.assertIn(
            f"{broken['id']} cannot run: {reason}",
            self.log,
        )

    def test_group_with_a_deleted_subnet_stops_only_its_connection(self):
        healthy = self.connect()
        local = self.group("subnet", self.home.subnets[1]["id"])
        broken = self.connect(local_ep_group_id=local)
        self.sql(
            "INSERT INTO vpn_endpoints (endpoint, endpoint_group_id)"
            " VALUES (?, ?)",
            case.UNKNOWN_ID,
            local,
        )
        self._assert_left_out_alone(
            broken, healthy, "one of its local subnets was deleted"
        )
        with self.refused(400, "SubnetIsNotConnectedToRouter"):
            self.connect(local_ep_group_id=local, peer_address="203.0.113.1")
        self.user.update(CONNECTIONS, broken["id"], admin_state_up=False)

    def test_unreadable_cidr_stops_only_its_connection(self):
        broken = self.connect(peer_cidrs=["10.4.0.0/24"])
        self.sql("UPDATE ipsecpeercidrs SET cidr = 'nonsense'")
        healthy = self.connect()
        self._assert_left_out_alone(broken, healthy, "'nonsense' is not a")
        self.user.update(CONNECTIONS, broken["id"], peer_cidrs="10.4.0.0/24")
        self.assertIn(broken["id"], self.agents.connections())
