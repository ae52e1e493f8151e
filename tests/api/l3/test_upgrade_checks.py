"""What ``neutron-status upgrade check`` says about VPNs on L3 agents."""

from tests.api import case
from tests.api.harness.upgrade_checks import problems


class UpgradeCheckTest(case.L3TestCase):
    def _assert_only(self, title, *phrases):
        found = problems()
        self.assertEqual([title], list(found))
        for phrase in phrases:
            self.assertIn(phrase, found[title])

    def test_weak_algorithm_counts_once_a_connection_uses_it(self):
        self.connect(peer_cidrs=["10.4.0.0/24"])
        weak = self.create(case.IKE_POLICIES, auth_algorithm="sha1")["id"]
        self.assertEqual({}, problems())
        self.connect(ikepolicy_id=weak)
        self._assert_only("VPN algorithms", f"IKE policy {weak} uses sha1")

    def test_broken_rows_are_named(self):
        row_id, home = (
            self.connect(peer_cidrs=["10.4.0.0/24"])["id"],
            self.home,
        )
        self.tamper(
            "ipsec_site_connections", row_id, peer_address="a..b", psk=""
        )
        self.tamper("ikepolicies", home.ike["id"], auth_algorithm="")
        self.tamper(
            "vpnservices",
            home.subnet_service["id"],
            external_v4_ip=None,
            external_v6_ip=None,
            subnet_id=None,
        )
        self.sql("UPDATE ipsecpeercidrs SET cidr = '10.4.0.0/33'")
        self.sql("UPDATE vpn_endpoints SET endpoint = 'gone'")
        self._assert_only(
            "VPN resources",
            f"IKE policy {home.ike['id']} has an empty algorithm",
            "has no gateway address",
            f"{home.local['id']} names missing subnet 'gone'",
            f"{home.peer['id']} has invalid CIDR 'gone'",
            f"{row_id} has invalid address 'a..b'",
            f"{row_id} has an empty key",
            f"{row_id} has invalid CIDR '10.4.0.0/33'",
            f"{row_id} has no local networks",
        )

    def test_long_list_is_cut(self):
        self.group("cidr", *(f"10.9.{n}.0/24" for n in range(128)))
        self.sql("UPDATE vpn_endpoints SET endpoint = endpoint || '?'")
        self._assert_only("VPN resources", "; and 30 more.")

    def test_peer_cidrs_that_are_nested_or_the_routers_own_are_named(self):
        wide = self.connect(peer_ep_group_id=self.group("cidr", "10.0.0.0/8"))
        self.connect(peer_ep_group_id=self.group("cidr", "10.1.1.0/24"))
        self._assert_only(
            "VPN traffic paths",
            "the router's 10.1.1.0/24 now stays local",
            f"no longer falls back on connection {wide['id']}",
        )

    def test_distributed_router_needs_the_extension_on_compute_nodes(self):
        self.l3_agents.register("bare", "dvr")
        self.l3_agents.register("ready", "dvr", extensions=["vpnaas"])
        self.connect()
        self.assertEqual({}, problems())
        self.sql("UPDATE router_extra_attributes SET distributed = 1")
        self._assert_only("VPN compute nodes", "L3 agents: bare.")

    def test_vpns_need_rpc_workers(self):
        self.configure(rpc_workers=0)
        self._assert_only("VPN RPC workers", "rpc_workers = 0")
