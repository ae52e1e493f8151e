"""Edits of what is in use, twins, and the rotation of keys."""

from unittest import mock

from neutron_vpnaas import model
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.server.resources import _shared_edits
from tests.api import hosts
from tests.api.case import CONNECTIONS
from tests.api.case import GROUPS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.case import KEY
from tests.api.case import SERVICES
from tests.api.harness.upgrade_checks import problems

NEW_KEY = "another key that no log may hold"


def proposal(encryption="aes-256", auth="sha512", pfs="group5"):
    return {
        "encryption_algorithm": encryption,
        "auth_algorithm": auth,
        "pfs": pfs,
    }


class Edits(hosts.Hosts):
    def setUp(self):
        super().setUp()
        self.fetched()

    def on_both_routers(self):
        """Give two connections that share their policies and peer group."""
        spare = self.create(SERVICES, router_id=self.spare.router_id)
        ids = [
            self.connect()["id"],
            self.connect(
                vpnservice_id=spare["id"],
                local_ep_group_id=self.group(
                    "subnet", self.spare.subnets[0]["id"]
                ),
            )["id"],
        ]
        self.sync("south", None, sorted(_capabilities.OF_EVERY_DAEMON))
        self.broker.clear()
        return ids

    def generations(self, *ids):
        return [self.user.show(CONNECTIONS, id_)["generation"] for id_ in ids]

    def test_edit_reaches_the_connections_of_all_routers(self):
        ids, home = self.on_both_routers(), self.home
        cidrs = ["10.7.0.0/24", "10.6.0.0/24"]
        for number, (collection, row, fields) in enumerate(
            [
                (IKE_POLICIES, home.ike, {"ike_version": "v2"}),
                (IPSEC_POLICIES, home.ipsec, {"pfs": "none"}),
                (GROUPS, home.peer, {"endpoints": cidrs}),
            ],
            start=2,
        ):
            for _ in range(2):
                reply = self.user.update(collection, row["id"], **fields)
                self.assertEqual(reply, reply | fields)
                self.user.update(collection, row["id"], name=str(number))
                self.assertEqual([number] * 2, self.generations(*ids))
        found = self.fetched()[ids[0]]
        self.assertEqual(2, found.ike.version)
        self.assertFalse(found.ipsec.proposals[0].has_pfs)
        self.assertEqual(sorted(cidrs), list(map(str, found.traffic.peer)))

    def test_edit_that_one_connection_cannot_take_is_refused_whole(self):
        first, second = self.on_both_routers()
        peer, local = self.home.peer["id"], self.home.local["id"]
        elsewhere = [self.spare.subnets[0]["id"]]
        with self.refused(400, "VPNPeerCidrIsLocal", second):
            self.user.update(GROUPS, peer, endpoints=["10.5.0.0/24"])
        with self.refused(400, "SubnetIsNotConnectedToRouter", first):
            self.user.update(GROUPS, local, endpoints=elsewhere)
        for collection, row, fields in (
            (IKE_POLICIES, self.home.ike, proposal("aes-128-gcm-16")),
            (
                IPSEC_POLICIES,
                self.home.ipsec,
                {"encapsulation_mode": "transport"},
            ),
            (
                IPSEC_POLICIES,
                self.home.ipsec,
                {"additional_proposals": [proposal(pfs="none")]},
            ),
        ):
            with self.refused(
                400, "VPNCombinationNotSupported", min(first, second)
            ):
                self.user.update(collection, row["id"], **fields)
        self.assertEqual([], self.broker.sent)

    def test_rules_of_the_router_name_the_connection_too(self):
        self.connect()
        group = self.group("cidr", "10.6.0.0/24")
        other = self.connect(peer_ep_group_id=group)["id"]
        with self.refused(409, "DuplicateIPsecSiteConnection", other):
            self.user.update(GROUPS, group, endpoints=["10.2.0.0/24"])
        self.sync("north")
        with self.refused(409, "VPNFeatureNotAvailable", "Connection "):
            self.user.update(
                IKE_POLICIES,
                self.home.ike["id"],
                additional_proposals=[proposal()],
            )

    def test_bad_endpoints_are_refused_as_on_create(self):
        peer, local = self.home.peer["id"], self.home.local["id"]
        foreign = self.new_site("10.6.0.0/24", api=self.stranger).subnets[0]
        for group, endpoints, status, error_type in (
            (peer, [], 400, "MissingEndpointForEndpointGroup"),
            (peer, ["10.6.0.0"], 400, "InvalidEndpointInEndpointGroup"),
            (local, [foreign["id"]], 400, "NonExistingSubnetInEndpointGroup"),
        ):
            with self.refused(status, error_type):
                self.user.update(GROUPS, group, endpoints=endpoints)

    def test_owner_cannot_change_the_tunnel_of_another_project(self):
        id_ = self.connect(self.admin, project_id="bob")["id"]
        policy = self.home.ike["id"]
        with self.refused(409, "VPNUsedByOtherProject", id_):
            self.user.update(IKE_POLICIES, policy, pfs="group14")
        self.user.update(IKE_POLICIES, policy, name="mine")
        self.admin.update(IKE_POLICIES, policy, pfs="group14")

    def test_edit_of_too_many_routers_is_refused(self):
        self.on_both_routers()
        self.enterContext(mock.patch.object(_shared_edits, "MOST_ROUTERS", 1))
        with self.refused(409, "VPNEditTooWide", "2 routers"):
            self.user.update(IKE_POLICIES, self.home.ike["id"], pfs="group14")

    def test_connection_gets_other_policies(self):
        id_ = self.connect()["id"]
        ike = self.create(IKE_POLICIES, ike_version="v2")["id"]
        ipsec = self.create(IPSEC_POLICIES, pfs="group19")["id"]
        self.user.update(
            CONNECTIONS, id_, ikepolicy_id=ike, ipsecpolicy_id=ipsec
        )
        found = self.fetched()[id_]
        self.assertEqual(
            (2, "group19"), (found.ike.version, found.ipsec.proposals[0].group)
        )
        self.user.delete(IKE_POLICIES, self.home.ike["id"])
        foreign = self.create(IKE_POLICIES, self.stranger)["id"]
        with self.refused(404, "IKEPolicyNotFound"):
            self.user.update(CONNECTIONS, id_, ikepolicy_id=foreign)
        self.configure("vpnaas", denied_algorithms=["group5"])
        with self.refused(400, "VPNAlgorithmDenied", "group5"):
            self.user.update(
                CONNECTIONS, id_, ipsecpolicy_id=self.home.ipsec["id"]
            )

    def test_additional_proposals_keep_their_order(self):
        more = [proposal(), proposal("aes-192")]
        typed = [proposal(" AES-256"), more[1]]
        policy = self.create(IKE_POLICIES, additional_proposals=typed)
        self.assertEqual(more, policy["additional_proposals"])
        self.assertEqual([], self.home.ike["additional_proposals"])
        id_ = self.connect(ikepolicy_id=policy["id"])["id"]
        self.assertEqual(
            [model.Proposal(*each.values()) for each in more],
            list(self.fetched()[id_].ike.proposals[1:]),
        )
        self.assertIn(f"{id_} has several IKE", problems()["VPN switch back"])
        self.assertEqual([], self.sync("north")["services"])
        self.user.update(IKE_POLICIES, policy["id"], additional_proposals=[])
        self.assertEqual(1, len(self.sync("north")["services"]))

    def test_bad_or_denied_proposals_are_refused(self):
        for more, words in (
            ([proposal()] * 16, "more than 15"),
            ([proposal(), {"pfs": "group5"}], "entry 2: it lacks encryption"),
            ([proposal(pfs="none")], "entry 1: pfs"),
            (["aes-128"], "must be an object"),
        ):
            with self.refused(400, "HTTPBadRequest", words):
                self.create(IKE_POLICIES, additional_proposals=more)
        fields = {"additional_proposals": [proposal()]}
        stored = self.create(IPSEC_POLICIES, **fields)["id"]
        self.configure("vpnaas", denied_algorithms=["sha512"])
        self.user.update(IPSEC_POLICIES, stored, pfs="group14", **fields)
        for request in (
            lambda: self.create(IPSEC_POLICIES, **fields),
            lambda: self.user.update(
                IKE_POLICIES, self.home.ike["id"], **fields
            ),
        ):
            with self.refused(400, "VPNAlgorithmDenied", "sha512"):
                request()

    def test_twin_may_differ_in_any_one_field(self):
        cidrs = ["10.2.0.0/24", "10.3.0.0/24"]
        self.connect(peer_cidrs=cidrs)
        for changes in (
            {"psk": NEW_KEY},
            {"mtu": 1400},
            {"initiator": "response-only"},
            {"peer_id": "branch"},
            {"dpd": {"action": "restart"}},
            {"dpd": {"interval": 10}},
            {"peer_cidrs": cidrs[::-1]},
        ):
            self.connect(**{"peer_cidrs": cidrs} | changes)
        with self.refused(409, "DuplicateIPsecSiteConnection"):
            self.connect(peer_cidrs=cidrs, name="a copy")


class Rotation(hosts.Hosts):
    def setUp(self):
        super().setUp()
        self.fetched()
        self.freeze_time()
        self.connection = self.connect()
        self.ours = self.connection["id"]

    def rotate(self, api=None, collection=CONNECTIONS, **fields):
        path = f"{collection}/{self.ours}/rotate_key"
        body = {"rotate_key": {"psk": NEW_KEY, "grace_period": 600} | fields}
        return (api or self.user).call("PUT", path, body)["rotate_key"]

    def keys(self):
        auth = self.fetched()[self.ours].auth
        return auth.secret, auth.previous and auth.previous.secret

    def assert_forgotten(self):
        self.assertNotIn(KEY, "".join(self.stored()).replace(NEW_KEY, ""))
        shown = self.user.show(CONNECTIONS, self.ours)
        self.assertIsNone(shown["previous_key_expires_at"])

    def test_previous_key_reaches_only_the_agent(self):
        self.broker.clear()
        for path in (CONNECTIONS, "vpn/ipsec_site_connections"):
            reply = self.rotate(collection=path)
        shown = self.user.show(CONNECTIONS, self.ours)
        self.assertEqual((2, NEW_KEY), (shown["generation"], shown["psk"]))
        self.assertIsNotNone(reply["previous_key_expires_at"])
        self.assertEqual(shown, shown | reply)
        self.assertEqual((NEW_KEY, KEY), self.keys())
        files = self.user.call("GET", f"{CONNECTIONS}/{self.ours}/peer_config")
        public = str([shown, files, self.fetched()[self.ours].template_fields])
        self.assertNotIn(KEY, public.replace(NEW_KEY, ""))
        self.assertNotIn(KEY, self.log + str(self.notifications()))
        self.assertEqual([], self.user.list(CONNECTIONS, name="x"))
        self.assertIn("its previous key", problems()["VPN switch back"])

    def test_previous_key_is_no_filter_and_no_sort_key(self):
        self.rotate()
        for field in ("previous_psk", "rotation_digest"):
            for query in (f"{field}=x", f"sort_key={field}&sort_dir=asc"):
                reply = self.user.request("GET", f"{CONNECTIONS}?{query}")
                is_ignored = reply.body.get("ipsec_site_connections")
                self.assertTrue(reply.status == 400 or is_ignored, query)

    def test_previous_key_is_forgotten_once_the_new_one_works(self):
        self.rotate()
        pending = {"status_reason": "CHANGE_PENDING", "status_detail": "Soon."}
        self.report("north", self.connection, "ACTIVE", generation=1)
        self.report("north", self.connection, "DOWN", generation=2)
        self.report(
            "north", self.connection, "ACTIVE", generation=2, **pending
        )
        self.assert_reads(self.connection, "ACTIVE", "CHANGE_PENDING")
        self.assertEqual((NEW_KEY, KEY), self.keys())
        self.broker.clear()
        self.report("north", self.connection, "ACTIVE", generation=2)
        self.assert_forgotten()
        self.assertNotEqual([], self.broker.sent)

    def test_previous_key_is_forgotten_when_its_time_is_over(self):
        self.rotate(grace_period=10)
        self.advance_time(10)
        self.assertEqual((NEW_KEY, None), self.keys())
        self.server.run_timers()
        self.assert_forgotten()

    def test_plain_edit_of_the_key_or_the_peer_revokes_it(self):
        for fields in ({"psk": NEW_KEY}, {"peer_id": "other"}):
            self.user.update(CONNECTIONS, self.ours, psk=KEY)
            self.rotate()
            self.user.update(CONNECTIONS, self.ours, mtu=1400, name="kept")
            self.assertEqual((NEW_KEY, KEY), self.keys())
            self.user.update(CONNECTIONS, self.ours, **fields)
            self.assert_forgotten()

    def test_key_that_an_older_server_sets_revokes_it(self):
        self.rotate()
        self.tamper("ipsec_site_connections", self.ours, psk="upstream's")
        self.assertEqual(("upstream's", None), self.keys())

    def test_second_rotation_keeps_the_key_that_works(self):
        self.rotate(psk="a typing error")
        self.rotate()
        self.assertEqual((NEW_KEY, KEY), self.keys())
        self.rotate(psk=KEY)
        self.assertEqual((KEY, None), self.keys())
        self.rotate(grace_period=0)
        self.assertEqual((NEW_KEY, None), self.keys())

    def test_bad_requests_change_nothing_and_quote_no_key(self):
        path = f"{CONNECTIONS}/{self.ours}/rotate_key"
        for body in (
            None,
            {"psk": NEW_KEY},
            {"rotate_key": NEW_KEY},
            {"rotate_key": {NEW_KEY: 1, "psk": NEW_KEY}},
            {"rotate_key": {"grace_period": 1}},
            {"rotate_key": {"psk": ""}},
            {"rotate_key": {"psk": NEW_KEY, "grace_period": -1}},
            {"rotate_key": {"psk": NEW_KEY, "grace_period": 10**9}},
        ):
            with self.refused(400, "HTTPBadRequest", "rotate_key"):
                self.user.call("PUT", path, body)
        self.assertNotIn(KEY, self.log)

    def test_who_may_rotate(self):
        with self.refused(404, "IPsecSiteConnectionNotFound"):
            self.rotate(self.stranger)
        self.set_policy({"update_ipsec_site_connection": "role:admin"})
        with self.refused(403, "PolicyNotAuthorized"):
            self.rotate()
        self.sync("north")
        with self.refused(409, "VPNFeatureNotAvailable", "rotate_key"):
            self.rotate(self.admin)
