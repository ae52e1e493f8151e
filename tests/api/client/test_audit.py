"""`vpn audit` and the quota commands."""

from tests.api import route_based
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.client import case

_WHERE = "--peer-cidr 10.9.0.0/24 --router"


class AuditTest(case.CommandTestCase):
    def weaknesses(self, more=""):
        return [
            (row["Name"], row["Setting"].split(" policy")[0], row["Weakness"])
            for row in self.json(f"audit {more}")
        ]

    def test_weak_settings_are_listed_and_strong_ones_are_not(self):
        self.agents.sync("north", capabilities=route_based.ABLE)
        ike = self.create(
            IKE_POLICIES, phase1_negotiation_mode="aggressive", pfs="group2"
        )
        weak = {"auth_algorithm": "sha1", "pfs": "group14"}
        ipsec = self.create(
            IPSEC_POLICIES,
            pfs="group14",
            additional_proposals=[weak | {"encryption_algorithm": "aes-128"}],
        )
        self.connect(
            name="old",
            psk="k" * 19,
            ikepolicy_id=ike["id"],
            ipsecpolicy_id=ipsec["id"],
        )
        router, keys = self.home.router_id, ("k" * 20, "short")
        self.json(
            f"connect strong --peer 203.0.113.1 --router {router} "
            "--peer-cidr 10.8.0.0/24 --ipsec aes-256-gcm-16,sha1,group19"
        )
        self.json(
            f"connect two {_WHERE} {router} --ipsec aes-256,sha256,none "
            + " ".join(
                f"--tunnel peer=203.0.113.{n} --key-file {self.save(key, key)}"
                for n, key in enumerate(keys, 2)
            )
        )
        short = "shorter than 20 characters"
        expected = [
            ("old", "IKE", "IKEv1"),
            ("old", "IKE", "aggressive mode"),
            ("old", "IKE", "group2 (1024 bits)"),
            ("old", "IPsec", "SHA-1"),
            ("old", "Key", short),
            ("two", "IPsec", "no PFS"),
            ("two", "Key of tunnel 2", short),
        ]
        self.assertEqual(expected, self.weaknesses())
        self.assertEqual("", self.execute("audit").stderr)

        self.set_policy({"get_ipsec_site_connection:psk": "role:admin"})
        self.assertIn("keys of 3 of these", self.execute("audit").stderr)
        self.log_in(self.admin)
        self.assertEqual(expected, self.weaknesses("--project alice"))
        self.assertEqual([], self.weaknesses("--project bob"))


class QuotaTest(case.CommandTestCase):
    def test_quota_that_an_admin_sets_is_enforced(self):
        self.assert_fails("quota set alice --connections 0", "HTTP 403")
        self.log_in(self.admin)
        self.assert_fails("quota set alice", "Give one or more")
        self.assert_fails("quota set alice --services 1", "HTTP 400")
        rows = self.json(
            "quota set alice --services 1 --connections 0 --force"
        )
        self.assertIn(
            {"Resource": "vpnservice", "Limit": 1, "In Use": 2}, rows
        )
        self.log_in(self.user)
        self.assertEqual(rows, self.json("quota show alice"))
        command = (
            f"connect x --peer 203.0.113.1 {_WHERE} {self.home.router_id}"
        )
        self.assert_fails(command, "Quota exceeded")
        self.log_in(self.admin)
        self.json("quota set alice --connections -1")
        self.json(command)
