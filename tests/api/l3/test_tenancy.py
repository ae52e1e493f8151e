"""Who may see and do what, and where keys may go."""

import json

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.case import SERVICES
from tools.lab import rest


class TenancyTest(case.L3TestCase):
    def setUp(self):
        super().setUp()
        self.rows = {
            SERVICES: self.home.service,
            IKE_POLICIES: self.home.ike,
            IPSEC_POLICIES: self.home.ipsec,
            GROUPS: self.home.peer,
            CONNECTIONS: self.connect(),
        }

    def _assert_sees_nothing(self, api):
        before = self.stored()
        for collection, row in self.rows.items():
            self.assertEqual([], api.list(collection))
            self.assertEqual([], api.list(collection, id=row["id"]))
            edit = {rest.member_name(collection): {"name": "mine"}}
            for path in {collection, collection.replace("-", "_")}:
                for method, body in (
                    ("GET", None),
                    ("PUT", edit),
                    ("DELETE", None),
                ):
                    response = api.request(method, f"{path}/{row['id']}", body)
                    self.assertEqual(404, response.status, (method, path))
        self.assertEqual(before, self.stored())

    def test_member_of_another_project_sees_nothing(self):
        self._assert_sees_nothing(self.stranger)

    def test_reader_sees_all_and_changes_nothing(self):
        reader = self.admin.as_project("alice", ("reader",))
        for collection, row in self.rows.items():
            self.assertIn(
                reader.show(collection, row["id"]), reader.list(collection)
            )
            with self.refused(403, "PolicyNotAuthorized"):
                reader.create(collection, **self.valid_fields(collection))
            with self.refused(403, "PolicyNotAuthorized"):
                reader.update(collection, row["id"], name="mine")
            with self.refused(403, "PolicyNotAuthorized"):
                reader.delete(collection, row["id"])
        self._assert_sees_nothing(self.admin.as_project("alice", ("other",)))

    def test_admin_sees_everything_and_creates_for_others(self):
        for collection, row in self.rows.items():
            self.assertIn(row["id"], str(self.admin.list(collection)))
            self.admin.update(collection, row["id"], name=row["name"])
        policy = self.create(IKE_POLICIES, self.admin, project_id="alice")
        self.assertEqual(policy, self.user.show(IKE_POLICIES, policy["id"]))
        with self.refused(400, "HTTPBadRequest", "project_id"):
            self.create(IKE_POLICIES, project_id="bob")

    def test_another_projects_objects_cannot_be_built_on(self):
        bob = self.stranger
        site = self.new_site("10.1.0.0/24", api=bob)
        subnet_id = self.home.subnets[0]["id"]
        with self.refused(404, "RouterNotFound"):
            self.create(SERVICES, bob, router_id=self.home.router_id)
        with self.refused(400, "NonExistingSubnetInEndpointGroup"):
            self.group("subnet", subnet_id, api=bob)
        service = self.create(SERVICES, bob, router_id=site.router_id)
        own = {
            "vpnservice_id": service["id"],
            "ikepolicy_id": self.create(IKE_POLICIES, bob)["id"],
            "ipsecpolicy_id": self.create(IPSEC_POLICIES, bob)["id"],
            "local_ep_group_id": self.group(
                "subnet", site.subnets[0]["id"], api=bob
            ),
            "peer_ep_group_id": self.group("cidr", "10.2.0.0/24", api=bob),
        }
        alices = self.connection_fields()
        for field, error_type in (
            ("vpnservice_id", "VPNServiceNotFound"),
            ("ikepolicy_id", "IKEPolicyNotFound"),
            ("ipsecpolicy_id", "IPsecPolicyNotFound"),
            ("local_ep_group_id", "VPNEndpointGroupNotFound"),
            ("peer_ep_group_id", "VPNEndpointGroupNotFound"),
        ):
            with self.refused(404, error_type):
                self.connect(bob, **own | {field: alices[field]})
        connection = self.connect(bob, **own)
        with self.refused(404, "VPNEndpointGroupNotFound"):
            bob.update(
                CONNECTIONS,
                connection["id"],
                peer_ep_group_id=alices["peer_ep_group_id"],
            )


class KeyTest(case.L3TestCase):
    def test_operator_can_hide_keys(self):
        connection = self.connect()
        self.assertEqual(
            [connection], self.user.list(CONNECTIONS, psk=case.KEY)
        )
        self.set_policy({"get_ipsec_site_connection:psk": "role:admin"})
        for reply in (
            self.user.show(CONNECTIONS, connection["id"]),
            self.user.update(CONNECTIONS, connection["id"], name="n"),
            self.connect(peer_address="203.0.113.1"),
            self.user.list(CONNECTIONS, fields="psk"),
        ):
            self.assertNotIn(case.KEY, str(reply))
        with self.refused(403, "PolicyNotAuthorized"):
            self.user.list(CONNECTIONS, psk=case.KEY)
        self.assertEqual(2, len(self.admin.list(CONNECTIONS, psk=case.KEY)))

    def test_notifications_describe_each_change_without_the_key(self):
        self.configure("vpnaas", usage_notification_interval=0)
        expected = []
        for collection in case.COLLECTIONS:
            fields = self.valid_fields(collection)
            row = self.create(collection, description="notified", **fields)
            edit = {"psk": case.KEY} if "psk" in row else {}
            self.user.update(
                collection, row["id"], description="notified", **edit
            )
            self.user.delete(collection, row["id"])
            name = rest.member_name(collection)
            expected += [
                (f"{name}.{verb}.{phase}", row["id"])
                for verb in ("create", "update", "delete")
                for phase in ("start", "end")
            ]
        sent = self.broker.notifications
        for message, (event, row_id) in zip(sent, expected, strict=True):
            self.assertEqual(event, message["event_type"])
            if event.endswith(".end"):
                payload = message["payload"][event.partition(".")[0]]
                self.assertEqual(row_id, payload["id"])
        self.assertIn("203.0.113.9", json.dumps(sent))
        # Another part of Neutron serves this spelling of the path.
        underscores = CONNECTIONS.replace("-", "_")
        row = self.create(underscores, **self.connection_fields())
        edited = self.user.update(underscores, row["id"], psk=f"{case.KEY}!")
        self.assertEqual(
            (case.KEY, f"{case.KEY}!"), (row["psk"], edited["psk"])
        )
        self.user.delete(underscores, row["id"])
        unwrapped = self.user.request("POST", CONNECTIONS, {"psk": case.KEY})
        self.assertEqual(400, unwrapped.status)
        self.assertNotIn(case.KEY, json.dumps(self.broker.notifications))

    def test_refusal_logs_no_key(self):
        with self.refused(400, "HTTPBadRequest", "psk"):
            self.connect(psk=case.KEY * 20)
        self.assertIn("psk", self.log)
        self.assertNotIn(case.KEY, self.log)
