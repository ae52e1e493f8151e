"""A tenant follows the manual, with the real client and a real far end.

tests/api/client/test_manual.py has the commands that need more than this
cloud has, such as two tunnels or ML-KEM.
"""

import shlex

from tests.functional import selection
from tests.functional.cli import test_commands
from tests.functional.tunnels import case
from tools.lab import manual

# In this order, nothing is deleted while it is in use.
_COLLECTIONS = (
    *(case.CONNECTIONS, case.GROUPS, "vpn/ikepolicies", "vpn/ipsecpolicies"),
    *(case.SERVICES, "security-group-rules"),
)


@selection.ci("The openstack command is slow to start.")
class TenantTest(case.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.cli = test_commands.session(self.cloud)
        self.far = self.far_end("10.2.0.0/24", "10.3.0.0/24")
        site = self.a.site
        self.values = {
            "my-router": site.router["name"],
            "my-subnet": site.subnets[0]["name"],
            "default": site.security_group["id"],
            "203.0.113.9": self.far.address,
        }
        self.addCleanup(self.delete_all_but, self.paths())

    def paths(self):
        return [
            f"{collection}/{row['id']}"
            for collection in _COLLECTIONS
            for row in self.api.list(collection)
        ]

    def delete_all_but(self, kept):
        for path in self.paths():
            if path not in kept:
                self.api.call("DELETE", path)

    def follow(self, name):
        """Run the block's commands, and give the output of each."""
        return [
            self.cli.run(shlex.join(words)).stdout
            for words in manual.arguments(
                name, "openstack", values=self.values
            )
        ]

    def named(self, collection, name):
        (row,) = self.api.list(collection, name=name)
        return row

    def configure_far_end(self):
        path = f"{case.CONNECTIONS}/{self.office}/peer_config"
        self.far.load(self.api.call("GET", path)["peer_config"]["swanctl"])

    def test_from_the_first_step_to_the_last_edit(self):
        self.connect_step_by_step()
        self.look_at_it()
        self.edit_it()
        self.add_other_gateways()

    def connect_step_by_step(self):
        self.follow("step-resources")
        key = self.cloud.controller.shell(manual.block("step-key")).strip()
        self.values["$KEY"] = key
        self.follow("step-connection")
        self.office = self.named(case.CONNECTIONS, "office")["id"]
        (sheet,) = self.follow("step-peer-config")
        self.assertIn(key, sheet)
        self.configure_far_end()
        self.follow("step-security-group")
        (rule,) = self.api.list(
            "security-group-rules", remote_ip_prefix="10.2.0.0/24"
        )
        self.assertEqual(
            ("ingress", None), (rule["direction"], rule["protocol"])
        )
        self.follow("step-wait")
        self.assert_carries_all(self.a, self.office, self.far)

    def look_at_it(self):
        status, diagnosis, sheet = self.follow("diagnose")
        self.assertRegex(status, r"office +\| ACTIVE")
        self.assertIn("10.1.0.0/24 <-> 10.2.0.0/24: UP", diagnosis)
        self.assertIn(self.far.address, sheet)

    def edit_it(self):
        self.follow("edit-settings")
        self.assert_far_end_counts(self.a, self.far)
        self.configure_far_end()
        self.follow("edit-wait")
        for host in self.far.hosts:
            self.assert_carries(self.a, self.office, self.a.hosts[0], host)
        path = f"{case.CONNECTIONS}/{self.office}/diagnostics"
        found = self.api.call("GET", path)["diagnostics"]
        self.assertIn("AES_CBC_256", found["ike_algorithms"])
        self.assertIn("AES_CBC_256", found["ipsec_sas"][0]["algorithms"])

        (proposals,) = self.follow("edit-proposals")
        self.assertIn("aes-128", proposals)
        (shown,) = self.follow("edit-key")
        row = self.api.show(case.CONNECTIONS, self.office)
        self.assertIn(row["psk"], shown)
        self.assertIsNotNone(row["previous_key_expires_at"])
        self.assert_far_end_counts(self.a, self.far)

    def add_other_gateways(self):
        self.follow("no-pfs")
        self.assertEqual(
            "none", self.named("vpn/ipsecpolicies", "plain")["pfs"]
        )
        self.follow("dynamic-peer")
        branch = self.named(case.CONNECTIONS, "branch")
        self.assertEqual("0.0.0.0", branch["peer_address"])

    def test_address_for_aws(self):
        (shown,) = self.follow("aws-service")
        self.assertIn(self.a.address, shown)
