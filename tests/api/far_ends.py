"""No PFS, key ids and dynamic peers, from the request to the agent's model."""

from neutron_vpnaas import model
from tests.api import hosts
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.case import SERVICES
from tests.api.harness.upgrade_checks import problems

BRANCH7 = model.Identity("keyid", b"branch7".hex())


class FarEnds(hosts.Hosts):
    def setUp(self):
        super().setUp()
        self.fetched()

    def peer_config(self, connection):
        path = f"{CONNECTIONS}/{connection['id']}/peer_config"
        return self.user.call("GET", path)["peer_config"]

    def policy_without_pfs(self):
        return self.create(IPSEC_POLICIES, pfs="None")["id"]

    def test_sha1_can_still_be_named(self):
        for collection in (IKE_POLICIES, IPSEC_POLICIES):
            policy = self.create(collection, auth_algorithm="sha1")
            self.assertEqual("sha1", policy["auth_algorithm"])

    def test_no_pfs_is_shown_filtered_and_sent(self):
        id_ = self.policy_without_pfs()
        self.assertEqual("none", self.user.show(IPSEC_POLICIES, id_)["pfs"])
        stand_in = self.create(IPSEC_POLICIES, pfs="group15")["id"]
        for pfs, expected in (("none", id_), ("group15", stand_in)):
            listed = self.user.list(IPSEC_POLICIES, pfs=pfs)
            self.assertEqual([expected], [each["id"] for each in listed])
        connection = self.connect(ipsecpolicy_id=id_)
        (proposal,) = self.fetched()[connection["id"]].ipsec.proposals
        self.assertFalse(proposal.has_pfs)
        files = self.peer_config(connection)
        self.assertIn("esp_proposals = aes128-sha256\n", files["swanctl"])
        self.assertIn("pfs=no", files["libreswan"])
        self.assertIn("no PFS", files["text"])

    def test_no_pfs_is_out_of_upstreams_way(self):
        id_ = self.policy_without_pfs()
        connection = self.connect(ipsecpolicy_id=id_, peer_id="keyid:a")
        (row,) = self.sql("SELECT pfs FROM ipsecpolicies WHERE id = ?", id_)
        self.assertEqual("group15", row["pfs"])
        for words in ("has no PFS", "has a key id as peer_id"):
            self.assertIn(
                f"{connection['id']} {words}", problems()["VPN switch back"]
            )
        self.tamper("ipsecpolicies", id_, pfs="group19")
        self.assertEqual("group19", self.user.show(IPSEC_POLICIES, id_)["pfs"])
        self.assertNotIn("PFS", problems()["VPN switch back"])

    def test_pfs_can_be_turned_off_and_on_but_not_for_ike(self):
        id_ = self.home.ipsec["id"]
        for pfs in ("none", "group15", "none", "group14"):
            policy = self.user.update(IPSEC_POLICIES, id_, pfs=pfs)
            self.assertEqual(pfs, policy["pfs"])
        with self.refused(400, "HTTPBadRequest", "pfs"):
            self.create(IKE_POLICIES, pfs="none")

    def test_operator_can_deny_no_pfs(self):
        earlier = self.policy_without_pfs()
        self.configure("vpnaas", denied_algorithms=["group15"])
        self.connect(ipsecpolicy_id=self.policy_without_pfs())
        self.configure("vpnaas", denied_algorithms=["none"])
        for request in (
            self.policy_without_pfs,
            lambda: self.connect(ipsecpolicy_id=earlier),
            lambda: self.user.update(
                IPSEC_POLICIES, self.home.ipsec["id"], pfs="none"
            ),
        ):
            with self.refused(400, "VPNAlgorithmDenied", "none"):
                request()

    def test_older_agent_gets_neither_no_pfs_nor_a_key_id(self):
        fields = {"ipsecpolicy_id": self.policy_without_pfs()}
        stored = self.connect(**fields)
        self.assertEqual([], self.sync("north")["services"])
        self.assert_reads(stored, "ERROR", "UNSUPPORTED_CONFIGURATION")
        for words, changes in (
            ("pfs=none", fields | {"peer_address": "203.0.113.10"}),
            ("identity=keyid", {"local_id": "keyid:cloud"}),
        ):
            with self.refused(409, "VPNFeatureNotAvailable", words):
                self.connect(**changes)

    def test_each_spelling_of_a_key_id_gives_the_same_bytes(self):
        id_ = self.connect()["id"]
        for strict in (True, None):
            self.tamper("ipsec_site_connections", id_, strict=strict)
            for typed in (
                *("keyid:branch7", "KEYID:branch7", "@[branch7]"),
                *("keyid:#6272616E636837", "@#0x6272616e636837"),
                *("#6272616e636837", "@#62:72:61:6e:63:68:37"),
            ):
                shown = self.user.update(CONNECTIONS, id_, peer_id=typed)
                self.assertEqual(typed, shown["peer_id"])
                identity = self.fetched()[id_].tunnel.peer.identity
                self.assertEqual(BRANCH7, identity, typed)
        self.assertIn("branch7 (type: keyid)", self.peer_config(shown)["text"])

    def test_dynamic_peers_share_a_router_and_never_initiate(self):
        for number, (typed, sent) in enumerate(
            [
                ("0.0.0.0",) * 2,
                ("::",) * 2,
                ("%any", "0.0.0.0"),
                ("%ANY6", "::"),
            ]
        ):
            shown = self.connect(peer_address=typed, peer_id=f"site{number}")
            self.assertEqual(typed, shown["peer_address"])
            fetched = self.fetched()[shown["id"]]
            self.assertEqual(sent, str(fetched.tunnel.peer.address))
            self.assertFalse(fetched.initiates)
            files = self.peer_config(shown)
            self.assertIn("left=%defaultroute", files["libreswan"])
            self.assertRegex(files["text"], "Your address +any")
        with self.refused(409, "DuplicateIPsecSiteConnection"):
            self.connect(peer_address="0.0.0.0", peer_id="site0")
        (service,) = self.sync("north")["services"]
        self.assertEqual(
            {"response-only"},
            {each["initiator"] for each in service["ipsec_site_connections"]},
        )

    def test_dynamic_peer_cannot_have_transport_mode(self):
        policy = self.create(IPSEC_POLICIES, encapsulation_mode="transport")
        with self.refused(400, "VPNCombinationNotSupported", "fixed address"):
            self.connect(
                peer_address="%any",
                peer_cidrs=["0.0.0.0/32"],
                ipsecpolicy_id=policy["id"],
            )

    def test_mask_with_two_readings_is_refused(self):
        for cidr in ("10.9.0.1/0.0.0.0", "0.0.0.0/255.255.255.255"):
            with self.refused(400, "InvalidEndpointInEndpointGroup", "/32"):
                self.group("cidr", cidr)
            with self.refused(400, "HTTPBadRequest", "/32"):
                self.connect(peer_cidrs=[cidr])
        self.group("cidr", "0.0.0.0/0.0.0.0", "10.9.0.1/255.255.255.255")

    def test_two_spellings_of_one_cidr_are_kept_and_run_as_one(self):
        cidrs = ["10.2.0.0/24", "10.2.0.9/24"]
        group = self.group("cidr", *cidrs)
        self.assertEqual(cidrs, self.user.show(GROUPS, group)["endpoints"])
        for fields in ({"peer_ep_group_id": group}, {"peer_cidrs": cidrs}):
            id_ = self.connect(**fields)["id"]
            self.assertEqual(1, len(self.fetched()[id_].pairs))

    def test_reason_of_an_active_connection_is_shown(self):
        connection = self.running()
        for code in ("PARTIALLY_UP", "DUPLICATE_SUBNETS", "CONNECTION_CLASH"):
            self.tamper(
                "ipsec_site_connections", connection["id"], status_reason=code
            )
            self.assert_reads(connection, "ACTIVE", code)
            service = self.user.show(SERVICES, connection["vpnservice_id"])
            self.assertIn(code, service["status_detail"])
