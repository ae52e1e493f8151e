"""The manual's commands for what the lab's usual cloud cannot run."""

import contextlib
import shlex
import subprocess

from neutron_vpnaas.ike import _capabilities
from tests.api import hosts
from tests.api import inquiries
from tests.api import route_based
from tests.api.case import IKE_POLICIES
from tests.api.client import case
from tests.api.harness.sites import CERTIFICATES
from tests.unit.client import aws_samples
from tests.unit.client import made_up_pki as pki
from tools.lab import manual

_ABLE = [
    *route_based.ABLE,
    *(_capabilities.CERTIFICATES, _capabilities.PPK, _capabilities.ML_KEM),
]


class ManualTest(hosts.Hosts, case.CommandTestCase):
    def setUp(self):
        super().setUp()
        self.enterContext(contextlib.chdir(self.folder))
        self.user.update("routers", self.home.router_id, name="my-router")
        self.sync("north", None, _ABLE)
        self.transport.after = self.bring_up
        inquiries.answer(self.broker, self.agents, _ABLE)

    def bring_up(self, request):
        """Play the agent that a command with --wait is waiting for."""
        if request.method == "POST" and "site-connections" in request.url:
            (row,) = self.user.list("vpn/ipsec-site-connections")
            self.report("north", row, "ACTIVE")

    def follow(self, name, values=None):
        """Run the block's commands, and give the output of each."""
        outputs = []
        for words in manual.arguments(name, "openstack", "vpn", values=values):
            result = self.execute(shlex.join(words))
            self.assertFalse(result.status, result.stderr)
            outputs.append(result.stdout)
        return outputs

    def set_secret_key(self):
        script = manual.block("make-secret-key")
        key = subprocess.check_output(["bash", "-ec", script], text=True)
        self.configure("vpnaas", secret_keys=[key.strip()])

    def assert_has_two_tunnels(self, name, local_asn):
        row = self.row(name)
        self.assertEqual(
            (2, local_asn), (len(row["tunnels"]), row["bgp"]["local_asn"])
        )

    def test_bgp(self):
        _, routes = self.follow("connect-bgp")
        self.assert_has_two_tunnels("office", 65000)
        self.assertIn("169.254.20.1", routes)

    def test_aws(self):
        sample = aws_samples.Sample(self.home.service["external_v4_ip"])
        self.save("aws.json", sample.json())
        self.follow("aws-connect")
        self.assert_has_two_tunnels("aws", 65000)

    def test_azure(self):
        (shown,) = self.follow("azure-connect")
        self.assert_has_two_tunnels("azure", 65010)
        self.assertIn("local_address", shown)

    def test_google(self):
        (shown,) = self.follow("google-connect")
        self.assert_has_two_tunnels("google", 65020)
        self.assertIn("tunnel2_psk", shown)

    def test_certificates(self):
        self.set_secret_key()
        self.save("gateway.p12", pki.as_pkcs12(None))
        self.save("ca.crt", pki.AUTHORITY.chain)
        self.save("ca.crl", pki.AUTHORITY.crl())
        self.follow("connect-certificates")
        self.assertEqual("certificate", self.row("office")["auth_mode"])

        before = self.user.list(CERTIFICATES, sort_key="id", sort_dir="asc")
        renewed = pki.AUTHORITY.issue("gw.example.org")
        self.save("renewed.p12", pki.as_pkcs12(None, renewed))
        self.save("ca.crl", pki.AUTHORITY.crl(pki.AUTHORITY.issue("gone")))
        self.follow("renew-certificates")
        for old in before:
            new = self.user.show(CERTIFICATES, old["id"])
            changed = "fingerprint" if old["has_private_key"] else "crl"
            self.assertNotEqual(old[changed], new[changed])

    def test_post_quantum(self):
        self.set_secret_key()
        (shown,) = self.follow("connect-post-quantum")
        row = self.row("office")
        self.assertIn(row["ppk"], shown)
        policy = self.user.show(IKE_POLICIES, row["ikepolicy_id"])
        self.assertEqual("mlkem768", policy["additional_key_exchange"])

    def test_maintenance_and_retirement(self):
        def agents():
            rows = self.admin.list("vpn/agent-registrations")
            return {r["host"]: (r["enabled"], r["routers"]) for r in rows}

        self.log_in(self.admin)
        self.follow("agent-maintenance", {"HOST": "north"})
        self.assertEqual({"north": (True, 0), "south": (True, 1)}, agents())
        self.ovn.set_alive("north", False)
        self.follow("agent-retirement", {"HOST": "north"})
        self.assertEqual({"south": (True, 1)}, agents())
