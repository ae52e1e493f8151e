"""The five resources: their fields, defaults and life cycle."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.case import SERVICES
from tools.lab import rest

COMMON = {
    "name": "",
    "description": "",
    "project_id": "alice",
    "tenant_id": "alice",
}
_NO_MORE = {"additional_proposals": [], "additional_key_exchange": None}
_TIME = r"\A\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ\Z"
POLICY = {
    "auth_algorithm": "sha256",
    "encryption_algorithm": "aes-128",
    "pfs": "group5",
    "lifetime": {"units": "seconds", "value": 3600},
}
NOT_FOUND = {
    SERVICES: "VPNServiceNotFound",
    IKE_POLICIES: "IKEPolicyNotFound",
    IPSEC_POLICIES: "IPsecPolicyNotFound",
    GROUPS: "VPNEndpointGroupNotFound",
    CONNECTIONS: "IPsecSiteConnectionNotFound",
}


class FieldsTest(case.L3TestCase):
    def _assert_defaults(self, collection, defaults, **patterns):
        given = self.valid_fields(collection)
        created = self.create(collection, **given)
        expected = COMMON | defaults | given | {"id": created["id"]}
        patterns |= {"created_at": _TIME, "updated_at": _TIME}
        for field, pattern in patterns.items():
            self.assertRegex(created[field], pattern)
            expected[field] = created[field]
        self.assertEqual(expected, created)
        self.assertEqual(expected, self.user.show(collection, created["id"]))
        self.assertIn(expected, self.user.list(collection))

    def test_service(self):
        gateway = self.home.router["external_gateway_info"]
        v4, v6 = sorted(
            ip["ip_address"] for ip in gateway["external_fixed_ips"]
        )
        defaults = {
            "subnet_id": None,
            "flavor_id": None,
            "admin_state_up": True,
            "status": "PENDING_CREATE",
            "external_v4_ip": v4,
            "external_v6_ip": v6,
        }
        self._assert_defaults(SERVICES, defaults, status_detail="no conn")

    def test_ike_policy(self):
        own = {"ike_version": "v1", "phase1_negotiation_mode": "main"}
        self._assert_defaults(IKE_POLICIES, POLICY | own | _NO_MORE)

    def test_ipsec_policy(self):
        own = {"transform_protocol": "esp", "encapsulation_mode": "tunnel"}
        self._assert_defaults(IPSEC_POLICIES, POLICY | own | _NO_MORE)

    def test_endpoint_group(self):
        self._assert_defaults(GROUPS, {})

    def test_connection(self):
        defaults = {
            "local_id": "",
            "peer_cidrs": [],
            "mtu": 1500,
            "initiator": "bi-directional",
            "dpd": {"action": "hold", "interval": 30, "timeout": 120},
            "admin_state_up": True,
            "route_mode": "static",
            "auth_mode": "psk",
            "status": "PENDING_CREATE",
            "generation": 1,
            "observed_generation": None,
            "previous_key_expires_at": None,
            "status_reason": None,
            "status_detail": None,
            **dict.fromkeys(("tunnels", "bgp", "ppk", "ppk_id")),
            **dict.fromkeys(("local_certificate_id", "peer_ca_id")),
        }
        self._assert_defaults(CONNECTIONS, defaults, status_changed_at=_TIME)

    def test_omitted_parts_of_a_record_keep_their_values(self):
        connection = self.connect(dpd={"action": "clear", "interval": 5})
        self.assertEqual(
            {"action": "clear", "interval": 5, "timeout": 9},
            self.user.update(
                CONNECTIONS, connection["id"], dpd={"timeout": 9}
            )["dpd"],
        )


class LifeCycleTest(case.L3TestCase):
    def test_each_can_be_renamed_while_pending_and_then_deleted(self):
        for collection, error_type in NOT_FOUND.items():
            row_id = self.create(collection, **self.valid_fields(collection))[
                "id"
            ]
            self.user.update(collection, row_id, name="n", description="d")
            shown = self.user.show(collection, row_id)
            self.assertEqual(("n", "d"), (shown["name"], shown["description"]))
            self.user.delete(collection, row_id)
            with self.refused(404, error_type):
                self.user.show(collection, row_id)
            with self.refused(404, error_type):
                self.user.update(collection, row_id, name="n")
            with self.refused(404, error_type):
                self.user.delete(collection, row_id)

    def test_name_in_place_of_an_id_is_not_found(self):
        for name in ("my-policy", "%F0%9F%94%91"):
            with self.refused(404, "IKEPolicyNotFound"):
                self.user.show(IKE_POLICIES, name)

    def test_underscore_spelling_of_the_path_works(self):
        connection = self.connect()
        self.assertEqual(
            [connection], self.user.list("vpn/ipsec_site_connections")
        )

    def test_bulk_request_is_refused(self):
        groups = [{"type": "cidr", "endpoints": ["10.3.0.0/24"]}]
        with self.refused(400, "HTTPBadRequest", "Bulk"):
            self.user.call("POST", GROUPS, {"endpoint_groups": groups})

    def test_parts_of_a_connection_cannot_be_deleted(self):
        self.connect(self.admin)
        for collection, row, status, error_type in (
            (SERVICES, self.home.service, 409, "VPNServiceInUse"),
            (IKE_POLICIES, self.home.ike, 409, "IKEPolicyInUse"),
            (IPSEC_POLICIES, self.home.ipsec, 409, "IPsecPolicyInUse"),
            (GROUPS, self.home.local, 400, "EndpointGroupInUse"),
            (GROUPS, self.home.peer, 400, "EndpointGroupInUse"),
        ):
            with self.refused(status, error_type, row["id"]):
                self.user.delete(collection, row["id"])

    def test_stored_denied_algorithm_keeps_running_but_gets_no_new_use(self):
        self.configure("vpnaas", denied_algorithms=["3des", "group22"])
        policy_id = self.create(IKE_POLICIES)["id"]
        with self.refused(400, "VPNAlgorithmDenied", "group22"):
            self.user.update(IKE_POLICIES, policy_id, pfs="group22")
        connection = self.connect(ikepolicy_id=policy_id)
        self.tamper("ikepolicies", policy_id, encryption_algorithm="3des")
        self.user.update(IKE_POLICIES, policy_id, name="old")
        self.user.update(CONNECTIONS, connection["id"], psk="rotated")
        sent = self.agents.connections()[connection["id"]]
        self.assertEqual("3des", sent["ikepolicy"]["encryption_algorithm"])
        with self.refused(400, "VPNAlgorithmDenied", "3des"):
            self.connect(ikepolicy_id=policy_id, peer_address="203.0.113.1")

    def test_connection_from_laxer_rules_can_still_be_edited(self):
        connection = self.connect()
        self.tamper(
            "ipsec_site_connections", connection["id"], mtu=0, dpd_timeout=1
        )
        for edit in ({"admin_state_up": False}, {"mtu": 1400}):
            reply = self.user.update(CONNECTIONS, connection["id"], **edit)
            self.assertEqual(reply | edit, reply)


class QuotaTest(case.L3TestCase):
    def test_each_resource_has_a_quota(self):
        for collection in case.COLLECTIONS:
            name = rest.member_name(collection)
            fields = self.valid_fields(collection)
            self.assertEqual(-1, self.admin.show("quotas", "alice")[name])
            limit = len(self.user.list(collection)) + 1
            self.admin.update("quotas", "alice", **{name: limit})
            self.create(collection, **fields)
            with self.refused(409, "OverQuota", name):
                self.create(collection, **fields)
            details = self.admin.call("GET", "quotas/alice/details")
            self.assertEqual(limit, details["quota"][name]["used"])
