"""Gateways that are no mirror image, from the client down to the packets.

kernel/test_far_ends.py and kernel/test_catalogue.py have every daemon.
"""

from tests.functional import selection
from tests.functional.cli import test_commands
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tests.functional.tunnels import test_reasons

_ON = "vpn ipsec site connection"


class _FarEnds(test_reasons.Asking):
    def test_dynamic_peer_with_a_key_id_and_no_pfs(self):
        cli = test_commands.session(self.cloud)
        policy = self.api.create("vpn/ipsecpolicies")["id"]
        cli.run(f"vpn ipsec policy disable pfs {policy}")
        far = self.far_end("10.9.0.0/24")
        ours = self.connect(
            self.a,
            far,
            ipsecpolicy_id=policy,
            peer_address="%any",
            peer_id="keyid:branch7",
        )
        self.wait_for_reason("WAITING_FOR_PEER", ours)
        far.load(self.act("GET", ours, "peer_config")["swanctl"])
        cli.run(f"{_ON} wait {ours} --whole")
        self.assert_carries_all(self.a, ours, far)
        found = cli.json(f"{_ON} diagnose {ours}")
        self.assertEqual(
            (far.address, 4500), (found["peer_address"], found["peer_port"])
        )
        self.assertNotIn("MODP", found["ipsec_sas"][0]["algorithms"])

    def test_wrong_pfs_and_then_wrong_masks_are_named_until_mended(self):
        cli, a = test_commands.session(self.cloud), self.a
        far = self.far_end("10.9.0.0/24", "10.9.1.0/24")
        pairs = [(cidr, a.cidrs[0]) for cidr in far.cidrs]
        far.load(swanctl_conf.render(far, a, pairs, esp="aes256-sha256"))
        wider = self.group("cidr", ["10.9.0.0/22"])
        ours = self.connect(a, far, peer_ep_group_id=wider)
        shown = self.wait_for_reason("IPSEC_PROPOSAL_MISMATCH", ours)
        self.assertIn("disagree about PFS", shown["status_detail"])
        self.assertNotEqual("ACTIVE", shown["status"])
        far.load(swanctl_conf.render(far, a, pairs))
        for host in far.hosts:
            self.assert_carries(a, ours, a.hosts[0], host)
        self.wait_for_reason("PARTIALLY_UP", ours)
        found = self.act("GET", ours, "diagnostics")
        self.assertEqual("PARTIALLY_UP", found["subnet_pairs"][0]["state"])
        self.assertEqual(
            [{"local_cidr": a.cidrs[0], "peer_cidr": "10.9.2.0/23"}],
            found["not_carried"],
        )
        cli.run(f"{_ON} wait {ours}")
        waited = cli.run(f"{_ON} wait {ours} --whole --timeout 1", check=False)
        self.assertEqual(1, waited.returncode)
        self.assertIn("narrowed", waited.stderr)
        # User-space ESP needs an own address in each subnet that it serves.
        far.node.run("ip", "address", "add", "10.9.2.1/32", "dev", "lo")
        far.load(
            swanctl_conf.render(far, a, [("10.9.0.0/22", a.cidrs[0]), *pairs])
        )
        cli.run(f"{_ON} wait {ours} --whole")


@selection.ci("The openstack command is slow to start.")
class OvnFarEndTest(_FarEnds, case.TunnelTestCase):
    pass


@selection.long("CI runs the same tests on OVN.")
class L3FarEndTest(_FarEnds, case.L3TestCase):
    pass
