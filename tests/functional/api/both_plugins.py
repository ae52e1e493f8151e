"""Behaviour that each plugin's own tests run, on its own cloud."""

from tests.functional.api import case
from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import GROUPS
from tests.functional.api.case import IKE_POLICIES
from tests.functional.api.case import IPSEC_POLICIES
from tests.functional.api.case import SERVICES


class Basics:
    def test_extensions_are_advertised(self):
        aliases = {each["alias"] for each in self.user.list("extensions")}
        if self.spec.profile == "ovn":
            aliases ^= {"vpn-agent-scheduler", "vpn-agent-move"}
        self.assertEqual(
            {
                *("vpnaas", "vpn-endpoint-groups", "vpn-flavors"),
                *("vpn-aes-ctr", "vpn-aes-ccm-gcm", "vpn-diagnostics"),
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
        site = self.new_site("10.5.0.0/24")
        router_id = site.router["id"]
        service = self.create(
            SERVICES, router_id=router_id, subnet_id=site.subnets[0]["id"]
        )
        connection = self.connect(
            vpnservice_id=service["id"], peer_cidrs=["10.2.0.0/24"]
        )
        (host,) = self.agents.wait_for_casts(router_id, 1)
        self.assertIn(connection["id"], self.agents.connections(host))
        self.user.update(
            SERVICES, service["id"], name="n", admin_state_up=True
        )
        self.user.update(CONNECTIONS, connection["id"], name="n", psk=case.KEY)
        self.user.update(CONNECTIONS, connection["id"], psk="another")
        self.user.update(SERVICES, service["id"], admin_state_up=False)
        self.user.delete(CONNECTIONS, connection["id"])
        self.user.delete(SERVICES, service["id"])
        self.assertEqual([host] * 5, self.agents.wait_for_casts(router_id, 5))
        site.delete()

    def test_moved_peer_name_reaches_the_agent(self):
        self.cloud.controller.set_hosts({"peer.example": "203.0.113.1"})
        connection = self.connect(peer_address="Peer.Example")
        router_id = self.home.router_id
        self.assertEqual("203.0.113.1", self._sent_peer(connection))
        casts = len(self.agents.casts(router_id))
        self.cloud.controller.set_hosts({"peer.example": "203.0.113.2"})
        self.agents.wait_for_casts(router_id, casts + 1)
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
            self.detach(router_id, subnet_id=subnet["id"])
        with self.refused(409, error_type):
            self.detach(router_id, port_id=port["id"])
        elsewhere = self.user.create(
            "subnets",
            network_id=subnet["network_id"],
            ip_version=4,
            cidr="10.7.0.0/24",
        )
        self.addCleanup(self.user.delete, "subnets", elsewhere["id"])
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
        subnet = self.home.site.subnets[1]
        self._assert_stays_attached(subnet, "SubnetInUseByVPNService")

    def test_local_subnet_of_an_admins_connection_stays_on_the_router(self):
        self.connect(self.admin)
        subnet = self.home.site.subnets[0]
        self._assert_stays_attached(subnet, "SubnetInUseByIPsecSiteConnection")

    def test_subnet_can_leave_a_router_that_has_no_tunnel_for_it(self):
        self.connect()
        subnet = self.home.site.subnets[0]
        router = self.user.create("routers")
        port = self.user.create("ports", network_id=subnet["network_id"])
        path = f"routers/{router['id']}/add_router_interface"
        self.user.call("PUT", path, {"port_id": port["id"]})
        self.detach(router["id"], subnet_id=subnet["id"])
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
        router_id = self.new_site().router["id"]
        own = self.create(SERVICES, router_id=router_id)
        admins = self.create(SERVICES, self.admin, router_id=router_id)
        self.user.delete(SERVICES, own["id"])
        with self.refused(409, "RouterInUse"):
            self.user.delete("routers", router_id)
        address = f"ip_address={admins['external_v4_ip']}"
        self.assertEqual(1, len(self.admin.list("ports", fixed_ips=address)))
        self.admin.delete(SERVICES, admins["id"])
        self.user.delete("routers", router_id)


class Races:
    def _post(self, **changes):
        body = {"ipsec_site_connection": self.connection_fields(**changes)}
        return self.user, "POST", CONNECTIONS, body

    def _run(self, *requests):
        responses = self.race(*requests)
        for response in responses:
            if response.status == 201:
                (created,) = response.body.values()
                self.addCleanup(self.discard, CONNECTIONS, created["id"])
        return [response.status for response in responses]

    def test_one_of_several_equal_connections_is_stored(self):
        statuses = self._run(*[self._post()] * 4)
        self.assertEqual([201, 409, 409, 409], sorted(statuses))

    def test_connection_or_the_deletion_of_its_parts_wins(self):
        for field, collection, refusal in (
            ("ikepolicy_id", IKE_POLICIES, 409),
            ("peer_ep_group_id", GROUPS, 400),
            ("vpnservice_id", SERVICES, 409),
        ):
            part = self.create(collection, **self.valid_fields(collection))
            statuses = self._run(
                self._post(**{field: part["id"]}),
                (self.user, "DELETE", f"{collection}/{part['id']}"),
            )
            self.assertIn(statuses, ([201, refusal], [404, 204]))
            self.doCleanups()

    def test_service_or_the_deletion_of_its_router_wins(self):
        router_id = self.new_site().router["id"]
        body = {"vpnservice": {"router_id": router_id}}
        created, deleted = self.race(
            (self.user, "POST", SERVICES, body),
            (self.user, "DELETE", f"routers/{router_id}"),
        )
        stored = self.admin.list(SERVICES, router_id=router_id)
        for service in stored:
            self.discard(SERVICES, service["id"])
        self.assertIn(
            (created.status, deleted.status, len(stored)),
            # On OVN, each can get far enough to stop the other.
            ((201, 409, 1), (400, 204, 0), (404, 204, 0), (400, 409, 0)),
        )
        self.discard("routers", router_id)

    def test_connection_or_the_detaching_of_its_subnet_wins(self):
        router_id = self.home.router_id
        subnet = self.home.site.add_subnet("10.1.9.0/24")
        self.home.site.subnets.pop()
        interface = {"subnet_id": subnet["id"]}
        path = f"routers/{router_id}/remove_router_interface"
        self.addCleanup(self.user.request, "PUT", path, interface)
        statuses = self._run(
            self._post(local_ep_group_id=self.group("subnet", subnet["id"])),
            (self.user, "PUT", path, interface),
        )
        self.assertIn(statuses, ([201, 409], [400, 200]))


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
            self.cloud.servers["rpc"].log(),
        )

    def test_group_with_a_deleted_subnet_stops_only_its_connection(self):
        healthy = self.connect()
        local = self.group("subnet", self.home.site.subnets[1]["id"])
        broken = self.connect(local_ep_group_id=local)
        self.sql(
            "INSERT INTO vpn_endpoints (endpoint, endpoint_group_id)"
            " VALUES (%s, %s)",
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
