"""Every pair of subnets gets through, however the far end lays them out."""

import itertools

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import waiting


@selection.long("The same tests run on L3 agents in half the time.")
@selection.quick(
    "One of them also checks OVN in every run.",
    "test_all_pairs_on_ikev2_share_one_child",
)
class SubnetPairTest(case.TunnelTestCase):
    def test_all_pairs_on_ikev1(self):
        ike = {"ike_version": "v1"}
        ours, _ = self.join(self.a, self.b, subnets=2, ike=ike)
        self.assert_carries_all(self.a, ours, self.b, subnets=2)
        sas = self.cloud.child_sas(self.a.router_id, ours)
        self.assertEqual({"1"}, {sa.ike["version"] for sa in sas})

    def test_all_pairs_on_ikev2_share_one_child(self):
        ours, _ = self.join(self.a, self.b, subnets=2)
        self.assert_carries_all(self.a, ours, self.b, subnets=2)
        sas = self.cloud.child_sas(self.a.router_id, ours)
        self.assertEqual(
            {(2, 2)}, {(len(sa.local_ts), len(sa.remote_ts)) for sa in sas}
        )

    def test_far_end_that_narrows_is_offered_the_missing_pairs(self):
        far = self.far_end("10.9.0.0/24", "10.9.1.0/24")
        pairs = itertools.product(far.cidrs, self.a.cidrs)
        far.load(swanctl_conf.render(far, self.a, pairs))
        ours = self.connect(self.a, far, subnets=2)
        self.assert_carries_all(self.a, ours, far, subnets=2)
        self.assertEqual(4, len(far.child_sas()))

    def test_two_connections_to_one_peer_come_and_go_apart(self):
        a, b = self.a, self.b
        first, _ = self.join(a, b)
        self.assert_carries_all(a, first, b)
        second_subnet = a.site.subnets[1]["id"]
        with a.hosts[0].pinging(b.hosts[0].address) as stream:
            second = self.connect(
                a, b, local_ep_group_id=self.group("subnet", [second_subnet])
            )
            self.connect(
                b, a, peer_ep_group_id=self.group("cidr", [a.cidrs[1]])
            )
            self.assert_carries(a, second, a.hosts[1], b.hosts[0])
            self.api.delete(case.CONNECTIONS, second)
            self.assert_stops(a.hosts[1], b.hosts[0])
        self.assert_lossless(stream)

    def test_peer_cidr_may_be_the_whole_internet(self):
        a, b = self.a, self.b
        anywhere = self.group("cidr", ["0.0.0.0/1", "128.0.0.0/1"])
        ours = self.connect(a, b, peer_ep_group_id=anywhere)
        self.connect(b, a)
        self.assert_carries_all(a, ours, b)

    def test_ipv6_subnets_over_either_ip_version(self):
        one, other = waiting.together(
            lambda: self.new_end("fd00:7::/64"),
            lambda: self.new_end("fd00:8::/64"),
        )
        for end in (one, other):
            self.addCleanup(self.api.delete, case.SERVICES, end.service["id"])
        ours, theirs = self.join(one, other)
        self.assert_carries_all(one, ours, other)
        for connection, peer in ((ours, other), (theirs, one)):
            address = peer.service["external_v6_ip"]
            self.update(connection, peer_address=address, peer_id=address)
        waiting.wait_until(
            lambda: any(
                sa.ike["remote-host"] == other.service["external_v6_ip"]
                for sa in self.cloud.child_sas(one.router_id)
            ),
            "a tunnel over IPv6",
        )
        self.assert_carries_all(one, ours, other)
