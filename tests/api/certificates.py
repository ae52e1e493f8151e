"""Certificates, and the connections that authenticate with them."""

import datetime

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric import rsa
from oslo_utils import timeutils

from neutron_vpnaas import model
from tests.api import credentials
from tests.api.case import CONNECTIONS
from tests.api.case import KEY
from tests.api.credentials import DAY
from tests.api.credentials import INTERMEDIATE
from tests.api.credentials import OWN
from tests.api.credentials import ROOT
from tests.api.harness.sites import CERTIFICATES
from tests.api.harness.upgrade_checks import problems
from tests.api.route_based import SECOND_KEY
from tests.api.route_based import tunnel
from tests.functional import pki


class Certificates(credentials.Credentials):
    def test_resync_notices_a_new_crl(self):
        fields = self.with_certificates()
        self.connect_without_key(**fields)
        request = {"host": "north", "capabilities": self.capabilities}
        known = [
            *self.agents.call("sync", "1.6", **request, known=[])["digests"]
        ]
        for crl, unchanged in ((None, known), (ROOT.crl(), [])):
            self.tamper("vpn_certificates", fields["peer_ca_id"], crl=crl)
            reply = self.agents.call("sync", "1.6", **request, known=known)
            self.assertEqual(unchanged, reply["unchanged"])
        self.assertEqual(1, len(known))

    def test_upload_is_described_however_the_file_was_saved(self):
        row = self.upload(name="own")
        facts = {
            "certificate": OWN.chain,
            "subject": "O=Lab, CN=gw.example.org",
            "issuer": "O=Lab, CN=intermediate",
            "names": ["gw.example.org"],
            "key_type": "ECDSA-256",
            "has_private_key": True,
        }
        self.assertEqual(row, row | facts)
        self.assertNotIn("private_key", row)
        self.assertRegex(
            row["fingerprint"], r"^([0-9A-F]{2}:){31}[0-9A-F]{2}$"
        )
        self.assertEqual([row], self.user.list(CERTIFICATES, name="own"))
        self.assertEqual([], self.stranger.list(CERTIFICATES))
        for text in (
            OWN.chain.replace("\n", "\r\n"),
            f"\ufeffBag Attributes: é\n{OWN.chain}\nthe end",
            ROOT.chain + INTERMEDIATE.chain + OWN.chain,
        ):
            other = self.upload(certificate=text)
            self.assertEqual(other, other | facts)
        leaf = OWN.chain.removesuffix(INTERMEDIATE.chain)
        other = self.upload(certificate=ROOT.chain + leaf)
        self.assertEqual(leaf + ROOT.chain, other["certificate"])
        for kind, shown in (("rsa", "RSA-2048"), ("ed25519", "Ed25519")):
            other = self.upload(ROOT.issue("192.0.2.1", kind))
            self.assertEqual(shown, other["key_type"])

    def test_bad_upload_is_refused_with_its_cause(self):
        def holding(key):
            return pki._make("weak", key, ROOT, DAY, [])

        locked = OWN.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"password"),
        )
        for holder, fields, cause in (
            (OWN, {"private_key": ROOT.private_key}, "does not match"),
            (OWN, {"private_key": locked.decode()}, "has a password"),
            (OWN, {"private_key": "junk"}, "not a private key"),
            (OWN, {"certificate": OWN.chain[:200]}, "not a certificate"),
            (
                OWN,
                {"certificate": OWN.chain + OWN.private_key},
                "belongs in",
            ),
            (OWN, {"crl": pki.authority("root").crl()}, "has signed it"),
            (OWN, {"crl": ROOT.crl() * 2}, "several CRLs"),
            (OWN, {"crl": ROOT.crl(names_key=False)}, "key identifier"),
            (OWN, {"crl": OWN.chain}, "not a CRL"),
            (OWN, {"crl": ROOT.crl(*[OWN] * 2000)}, "65535 bytes"),
            (ROOT.issue("old", seconds=-60), {}, "expired at"),
            (holding(rsa.generate_private_key(65537, 1024)), {}, "weak key"),
            (holding(ec.generate_private_key(ec.SECP192R1())), {}, "weak or"),
        ):
            with self.refused(400, "VPNInvalidField", cause):
                self.upload(holder, **fields)
        with self.refused(400, "HTTPBadRequest", "larger than 32 KiB"):
            self.upload(certificate=OWN.chain * 40)
        self.admin.call("PUT", "quotas/alice", {"quota": {"certificate": 0}})
        with self.refused(409, "OverQuota", "certificate"):
            self.upload()

    def test_crl_that_would_readmit_a_peer_is_refused(self):
        def crl(days, *extensions):
            start = timeutils.utcnow() + datetime.timedelta(days)
            builder = x509.CertificateRevocationListBuilder(
                INTERMEDIATE.certificate.subject,
                start,
                start + datetime.timedelta(1),
            )
            of_key = x509.AuthorityKeyIdentifier.from_issuer_public_key
            key_id = of_key(INTERMEDIATE.key.public_key())
            builder = builder.add_extension(key_id, critical=False)
            for each in extensions:
                builder = builder.add_extension(each, critical=True)
            signed = builder.sign(INTERMEDIATE.key, hashes.SHA256())
            return signed.public_bytes(serialization.Encoding.PEM).decode()

        id_ = self.upload(INTERMEDIATE, crl=INTERMEDIATE.crl(OWN))["id"]
        for text, cause in (
            (crl(-1), "older than"),
            (crl(1), "in the future"),
            (crl(0, x509.DeltaCRLIndicator(1)), "delta"),
            (ROOT.crl(), "null first"),
        ):
            with self.refused(400, "VPNInvalidField", cause):
                self.user.update(CERTIFICATES, id_, crl=text)
        for text in (crl(0), None, ROOT.crl()):
            self.assertEqual(
                text, self.user.update(CERTIFICATES, id_, crl=text)["crl"]
            )

    def test_renewal_and_crl_reach_the_agent(self):
        row = self.connect_without_key(**self.with_certificates())
        own, ca = row["local_certificate_id"], row["peer_ca_id"]
        self.assertIsNone(row["psk"])
        self.assertEqual(
            model.Certificate(OWN.chain, OWN.private_key, ROOT.chain),
            self.as_agent_reads(row).auth,
        )
        renewed, crl = ROOT.issue("gw.example.org"), ROOT.crl(OWN)
        with self.refused(400, "VPNInvalidField", "send both"):
            self.user.update(CERTIFICATES, own, certificate=renewed.chain)
        other = ROOT.issue("other")
        with self.refused(400, "VPNInvalidField", row["id"]):
            self.user.update(
                CERTIFICATES,
                own,
                certificate=other.chain,
                private_key=other.private_key,
            )
        with self.refused(400, "VPNInvalidField", "has no private_key"):
            self.user.update(CERTIFICATES, own, private_key=None)
        self.broker.clear()
        for _ in range(2):
            self.user.update(
                CERTIFICATES,
                own,
                certificate=renewed.chain,
                private_key=renewed.private_key,
            )
            self.user.update(CERTIFICATES, ca, crl=crl)
            self.user.update(CERTIFICATES, ca, name="renamed")
        self.assertEqual(
            ["north"] * 2, self.agents.notified(self.home.router_id)
        )
        self.assertEqual(
            model.Certificate(
                renewed.chain, renewed.private_key, ROOT.chain, crl
            ),
            self.as_agent_reads(row).auth,
        )
        with self.refused(409, "VPNCertificateInUse"):
            self.user.delete(CERTIFICATES, ca)
        self.assertIn("uses certificates", problems()["VPN switch back"])
        self.assertEqual({}, self.agents.connections())

    def test_connection_that_could_not_authenticate_is_refused(self):
        good = self.with_certificates()
        leaf = self.upload(certificate=OWN.chain.removesuffix(ROOT.chain))
        unrelated = self.upload(
            certificate=leaf["certificate"] + pki.authority("other").chain
        )
        for changes, cause in (
            ({"peer_ca_id": None}, "for peer_ca_id"),
            ({"peer_ca_id": leaf["id"]}, "self-signed root"),
            ({"peer_ca_id": unrelated["id"]}, "self-signed root"),
            ({"local_certificate_id": good["peer_ca_id"]}, "no private_key"),
            (
                {"local_id": ""},
                "'O=Lab, CN=gw.example.org' or 'gw.example.org'",
            ),
            ({"local_id": "CN=gw.example.org, O=Lab"}, "for local_id"),
        ):
            with self.refused(400, "VPNInvalidField", cause):
                self.connect_without_key(**good | changes)
        with self.refused(400, "VPNInvalidField", "for psk"):
            self.connect(**good)
        with self.refused(400, "VPNInvalidField", "needs auth_mode"):
            self.connect(peer_ca_id=good["peer_ca_id"])
        odd = pki._make(r"Example\, Inc.", OWN.key, ROOT, DAY, [])
        own = {"local_certificate_id": self.upload(odd)["id"]}
        with self.refused(400, "VPNInvalidField", "needs an alternative name"):
            self.connect_without_key(**good | own)
        foreign = self.upload(ROOT, self.stranger)["id"]
        with self.refused(404, "VPNCertificateNotFound"):
            self.connect_without_key(**good | {"peer_ca_id": foreign})
        self.connect_without_key(
            **good | {"local_id": "o=lab,CN=gw.example.org"}
        )

    def test_connection_changes_between_keys_and_certificates(self):
        row = self.routed()
        row = self.edit(row, **self.with_certificates())
        self.assertEqual([None] * 2, [each["psk"] for each in row["tunnels"]])
        for secret in (KEY, SECOND_KEY):
            self.assertNotIn(secret, "".join(self.stored()))
        for each in self.as_agent_reads(row).per_tunnel:
            self.assertEqual(ROOT.chain, each.certificate.ca)
        files = self.user.call("GET", f"{CONNECTIONS}/{row['id']}/peer_config")
        self.assertIn("auth = pubkey", files["peer_config"]["swanctl"])
        self.assertNotIn("PRIVATE", str(files))
        with self.refused(400, "VPNInvalidField", "lacks psk"):
            self.edit(row, auth_mode="psk")
        row = self.edit(row, auth_mode="psk", tunnels=[tunnel(1)])
        self.assertEqual((KEY, None), (row["psk"], row["peer_ca_id"]))

    def test_expiry_is_announced_30_days_ahead_and_then_weekly(self):
        self.freeze_time()
        row = self.upload()
        for days, total in ((9, 0), (2, 1), (6, 1), (1, 2), (30, 2)):
            self.advance_time(days * DAY)
            self.server.run_timers()
            sent = self.notifications("certificate.expiring")
            self.assertEqual(total, len(sent), days)
        announced = sent[0][1]["certificate"]
        self.assertEqual(row, row | announced)
        self.assertEqual(row["expires_at"], announced["expires_at"])
