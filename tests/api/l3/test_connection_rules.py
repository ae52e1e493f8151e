"""Connections whose fields are well formed, but do not fit together."""

from tests.api import case
from tests.api.case import CONNECTIONS
from tests.api.case import IKE_POLICIES
from tests.api.case import UNKNOWN_ID
from tests.api.harness import sites


class ConnectionTest(case.L3TestCase):
    def _assert_refused(self, error_type, status=400, **changes):
        with self.refused(status, error_type):
            self.connect(**changes)

    def _local(self, *indexes):
        subnets = self.home.subnets
        return self.group("subnet", *(subnets[n]["id"] for n in indexes))

    def test_parts_must_exist(self):
        for field, error_type in (
            ("vpnservice_id", "VPNServiceNotFound"),
            ("ikepolicy_id", "IKEPolicyNotFound"),
            ("ipsecpolicy_id", "IPsecPolicyNotFound"),
            ("local_ep_group_id", "VPNEndpointGroupNotFound"),
            ("peer_ep_group_id", "VPNEndpointGroupNotFound"),
        ):
            self._assert_refused(error_type, 404, **{field: UNKNOWN_ID})

    def test_the_two_styles_do_not_mix(self):
        cidrs, home = ["10.2.0.0/24"], self.home
        self._assert_refused("MissingPeerCidrs", peer_cidrs=[])
        self._assert_refused(
            "InvalidEndpointGroup",
            peer_cidrs=cidrs,
            peer_ep_group_id=home.peer["id"],
        )
        self._assert_refused(
            "PeerCidrsInvalid",
            peer_cidrs=cidrs,
            vpnservice_id=home.service["id"],
        )
        self._assert_refused(
            "MissingRequiredEndpointGroup", local_ep_group_id=None
        )

    def test_groups_must_have_the_right_types(self):
        self._assert_refused(
            "WrongEndpointGroupType", local_ep_group_id=self.home.peer["id"]
        )
        self._assert_refused(
            "WrongEndpointGroupType", peer_ep_group_id=self.group("vlan", 7)
        )

    def test_local_subnets_must_be_on_the_router(self):
        (elsewhere,) = self.spare.subnets
        self._assert_refused(
            "SubnetIsNotConnectedToRouter",
            local_ep_group_id=self.group("subnet", elsewhere["id"]),
        )

    def test_ip_versions_do_not_mix(self):
        both = ["10.2.0.0/24", "fd00:2::/64"]
        in_group = "MixedIPVersionsForIPSecEndpoints"
        self._assert_refused(in_group, local_ep_group_id=self._local(0, 2))
        self._assert_refused(
            in_group, peer_ep_group_id=self.group("cidr", *both)
        )
        self._assert_refused("MixedIPVersionsForPeerCidrs", peer_cidrs=both)
        self._assert_refused(
            "MixedIPVersionsForIPSecConnection", peer_cidrs=both[1:]
        )

    def test_dpd_timeout_must_exceed_the_interval(self):
        error_type = "IPsecSiteConnectionDpdIntervalValueError"
        self._assert_refused(
            error_type, dpd={"action": "disabled", "timeout": 30}
        )
        connection_id = self.connect()["id"]
        with self.refused(400, error_type):
            self.user.update(CONNECTIONS, connection_id, dpd={"interval": 120})

    def test_mtu_must_suit_the_subnets(self):
        ipv6 = {
            "local_ep_group_id": self._local(2),
            "peer_ep_group_id": self.group("cidr", "fd00:2::/64"),
        }
        for changes in ({"mtu": 0}, {"mtu": 67}, {"mtu": 1279} | ipv6):
            self._assert_refused("IPsecSiteConnectionMtuError", **changes)
        self.connect(mtu=1280, **ipv6)
        small = self.connect(mtu=68, peer_address="203.0.113.1")
        with self.refused(400, "IPsecSiteConnectionMtuError"):
            self.user.update(CONNECTIONS, small["id"], **ipv6)

    def test_peer_cidr_may_contain_but_not_equal_a_local_subnet(self):
        self._assert_refused("VPNPeerCidrIsLocal", peer_cidrs=["10.1.1.7/24"])
        self.connect(peer_cidrs=["0.0.0.0/0"])

    def test_number_of_subnet_pairs_is_limited(self):
        site = self.home
        network_id = self.create("networks")["id"]
        subnets = [
            sites.add_subnet(self.user, f"10.8.{n}.0/24", network_id)["id"]
            for n in range(3)
        ]
        for subnet_id in subnets:
            sites.attach(self.user, site.router_id, subnet_id=subnet_id)
        service = site.service
        local = self.group(
            "subnet", *subnets, *(each["id"] for each in site.subnets[:2])
        )
        peers = [f"10.9.{n}.0/24" for n in range(205)]
        fields = {"vpnservice_id": service["id"], "local_ep_group_id": local}
        self._assert_refused(
            "VPNTooManySubnetPairs",
            peer_ep_group_id=self.group("cidr", *peers),
            **fields,
        )
        self.connect(peer_ep_group_id=self.group("cidr", *peers[1:]), **fields)

    def test_pairs_of_a_router_and_of_an_ike_sa_are_limited(self):
        subnets = [each["id"] for each in self.home.subnets[:2]]
        local = self.group("subnet", *subnets)

        def fields(block, peer, count=255):
            cidrs = [f"10.{100 + block}.{n}.0/24" for n in range(count)]
            return {
                "local_ep_group_id": local,
                "peer_ep_group_id": self.group("cidr", *cidrs),
                "peer_address": f"203.0.113.{peer}",
            }

        error = "VPNSubnetPairLimitExceeded"
        smaller = fields(0, 2, count=254)
        stored = [self.connect(**fields(n, 1 + n // 2)) for n in range(8)]
        self._assert_refused(error, 409, **fields(8, 1, count=3))
        self.connect(**fields(8, 1, count=2))
        self._assert_refused(error, 409, **fields(9, 5, count=7))
        last = self.connect(**fields(9, 5, count=6))
        for change in (fields(9, 5, count=7), {"peer_address": "203.0.113.2"}):
            with self.refused(409, error):
                self.user.update(CONNECTIONS, last["id"], **change)
        # An IKE SA that is stored above the limit can be edited and shrunk.
        self.tamper(
            "ipsec_site_connections",
            stored[0]["id"],
            peer_address="203.0.113.2",
        )
        for change in ({"psk": "another"}, smaller):
            self.user.update(CONNECTIONS, stored[0]["id"], **change)

    def test_copy_of_a_connection_is_refused(self):
        self.connect()
        error_type = "DuplicateIPsecSiteConnection"
        self._assert_refused(
            error_type, 409, peer_ep_group_id=self.group("cidr", "10.2.0.1/24")
        )
        other = self.connect(peer_address="203.0.113.1")
        with self.refused(409, error_type):
            self.user.update(
                CONNECTIONS, other["id"], peer_address="203.0.113.9"
            )
        self.connect(ikepolicy_id=self.create(IKE_POLICIES)["id"])
