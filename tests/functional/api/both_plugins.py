"""Behaviour that each plugin's own tests run, on its own cloud."""

from tests.functional.api.case import CONNECTIONS
from tests.functional.api.case import GROUPS
from tests.functional.api.case import IKE_POLICIES
from tests.functional.api.case import SERVICES


class Basics:
    def test_extensions_are_advertised(self):
        aliases = {each["alias"] for each in self.user.list("extensions")}
        if self.spec.profile == "ovn":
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
