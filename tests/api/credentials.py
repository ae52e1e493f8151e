"""Certificates, post-quantum keys, and secrets at rest."""

import contextlib
import datetime
import io
import json
import logging

from cryptography import fernet
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric import rsa
from oslo_utils import timeutils

from neutron_vpnaas import model
from neutron_vpnaas.cmd import _secrets as command
from tests.api import route_based
from tests.api.case import CONNECTIONS
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.case import KEY
from tests.api.harness.sites import CERTIFICATES
from tests.api.harness.upgrade_checks import problems
from tests.api.route_based import NEW_KEY
from tests.api.route_based import SECOND_KEY
from tests.api.route_based import tunnel
from tests.functional import pki

PPK = "a post-quantum key of at least 32 characters"
OLD, NEW = (fernet.Fernet.generate_key().decode() for _ in range(2))
_DAY = 86400
_ROOT = pki.authority("root")
_INTERMEDIATE = pki.authority("intermediate", _ROOT)
_OWN = _INTERMEDIATE.issue("gw.example.org", seconds=40 * _DAY)
_WITH_PPK = {"ppk": PPK, "ppk_id": "office"}


class _Credentials(route_based.Routed):
    capabilities = (
        *route_based.ABLE,
        *("auth_mode=certificate", "ppk", "additional_key_exchange"),
    )

    def setUp(self):
        super().setUp()
        self.configure("vpnaas", secret_keys=[OLD])
        self.user.update(IKE_POLICIES, self.home.ike["id"], ike_version="v2")

    def upload(self, holder=_OWN, api=None, **changes):
        fields = {
            "certificate": holder.chain,
            "private_key": holder.private_key,
        }
        return self.create(CERTIFICATES, api, **fields | changes)

    def with_certificates(self):
        return {
            "auth_mode": "certificate",
            "local_certificate_id": self.upload()["id"],
            "peer_ca_id": self.upload(_ROOT, private_key=None)["id"],
            "local_id": "gw.example.org",
        }

    def connect_without_key(self, **changes):
        fields = self.connection_fields(**changes)
        del fields["psk"]
        return self.create(CONNECTIONS, **fields)


class Certificates(_Credentials):
    def test_resync_notices_a_new_crl(self):
        fields = self.with_certificates()
        self.connect_without_key(**fields)
        request = {"host": "north", "capabilities": self.capabilities}
        known = [
            *self.agents.call("sync", "1.6", **request, known=[])["digests"]
        ]
        for crl, unchanged in ((None, known), (_ROOT.crl(), [])):
            self.tamper("vpn_certificates", fields["peer_ca_id"], crl=crl)
            reply = self.agents.call("sync", "1.6", **request, known=known)
            self.assertEqual(unchanged, reply["unchanged"])
        self.assertEqual(1, len(known))

    def test_upload_is_described_however_the_file_was_saved(self):
        row = self.upload(name="own")
        facts = {
            "certificate": _OWN.chain,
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
            _OWN.chain.replace("\n", "\r\n"),
            f"\ufeffBag Attributes: é\n{_OWN.chain}\nthe end",
            _ROOT.chain + _INTERMEDIATE.chain + _OWN.chain,
        ):
            other = self.upload(certificate=text)
            self.assertEqual(other, other | facts)
        leaf = _OWN.chain.removesuffix(_INTERMEDIATE.chain)
        other = self.upload(certificate=_ROOT.chain + leaf)
        self.assertEqual(leaf + _ROOT.chain, other["certificate"])
        for kind, shown in (("rsa", "RSA-2048"), ("ed25519", "Ed25519")):
            other = self.upload(_ROOT.issue("192.0.2.1", kind))
            self.assertEqual(shown, other["key_type"])

    def test_bad_upload_is_refused_with_its_cause(self):
        def holding(key):
            return pki._make("weak", key, _ROOT, _DAY, [])

        locked = _OWN.key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(b"password"),
        )
        for holder, fields, cause in (
            (_OWN, {"private_key": _ROOT.private_key}, "does not match"),
            (_OWN, {"private_key": locked.decode()}, "has a password"),
            (_OWN, {"private_key": "junk"}, "not a private key"),
            (_OWN, {"certificate": _OWN.chain[:200]}, "not a certificate"),
            (
                _OWN,
                {"certificate": _OWN.chain + _OWN.private_key},
                "belongs in",
            ),
            (_OWN, {"crl": pki.authority("root").crl()}, "has signed it"),
            (_OWN, {"crl": _ROOT.crl() * 2}, "several CRLs"),
            (_OWN, {"crl": _ROOT.crl(names_key=False)}, "key identifier"),
            (_OWN, {"crl": _OWN.chain}, "not a CRL"),
            (_OWN, {"crl": _ROOT.crl(*[_OWN] * 2000)}, "65535 bytes"),
            (_ROOT.issue("old", seconds=-60), {}, "expired at"),
            (holding(rsa.generate_private_key(65537, 1024)), {}, "weak key"),
            (holding(ec.generate_private_key(ec.SECP192R1())), {}, "weak or"),
        ):
            with self.refused(400, "VPNInvalidField", cause):
                self.upload(holder, **fields)
        with self.refused(400, "HTTPBadRequest", "larger than 32 KiB"):
            self.upload(certificate=_OWN.chain * 40)
        self.admin.call("PUT", "quotas/alice", {"quota": {"certificate": 0}})
        with self.refused(409, "OverQuota", "certificate"):
            self.upload()

    def test_crl_that_would_readmit_a_peer_is_refused(self):
        def crl(days, *extensions):
            start = timeutils.utcnow() + datetime.timedelta(days)
            builder = x509.CertificateRevocationListBuilder(
                _INTERMEDIATE.certificate.subject,
                start,
                start + datetime.timedelta(1),
            )
            of_key = x509.AuthorityKeyIdentifier.from_issuer_public_key
            key_id = of_key(_INTERMEDIATE.key.public_key())
            builder = builder.add_extension(key_id, critical=False)
            for each in extensions:
                builder = builder.add_extension(each, critical=True)
            signed = builder.sign(_INTERMEDIATE.key, hashes.SHA256())
            return signed.public_bytes(serialization.Encoding.PEM).decode()

        id_ = self.upload(_INTERMEDIATE, crl=_INTERMEDIATE.crl(_OWN))["id"]
        for text, cause in (
            (crl(-1), "older than"),
            (crl(1), "in the future"),
            (crl(0, x509.DeltaCRLIndicator(1)), "delta"),
            (_ROOT.crl(), "null first"),
        ):
            with self.refused(400, "VPNInvalidField", cause):
                self.user.update(CERTIFICATES, id_, crl=text)
        for text in (crl(0), None, _ROOT.crl()):
            self.assertEqual(
                text, self.user.update(CERTIFICATES, id_, crl=text)["crl"]
            )

    def test_renewal_and_crl_reach_the_agent(self):
        row = self.connect_without_key(**self.with_certificates())
        own, ca = row["local_certificate_id"], row["peer_ca_id"]
        self.assertIsNone(row["psk"])
        self.assertEqual(
            model.Certificate(_OWN.chain, _OWN.private_key, _ROOT.chain),
            self.as_agent_reads(row).auth,
        )
        renewed, crl = _ROOT.issue("gw.example.org"), _ROOT.crl(_OWN)
        with self.refused(400, "VPNInvalidField", "send both"):
            self.user.update(CERTIFICATES, own, certificate=renewed.chain)
        other = _ROOT.issue("other")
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
                renewed.chain, renewed.private_key, _ROOT.chain, crl
            ),
            self.as_agent_reads(row).auth,
        )
        with self.refused(409, "VPNCertificateInUse"):
            self.user.delete(CERTIFICATES, ca)
        self.assertIn("uses certificates", problems()["VPN switch back"])
        self.assertEqual({}, self.agents.connections())

    def test_connection_that_could_not_authenticate_is_refused(self):
        good = self.with_certificates()
        leaf = self.upload(certificate=_OWN.chain.removesuffix(_ROOT.chain))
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
        odd = pki._make(r"Example\, Inc.", _OWN.key, _ROOT, _DAY, [])
        own = {"local_certificate_id": self.upload(odd)["id"]}
        with self.refused(400, "VPNInvalidField", "needs an alternative name"):
            self.connect_without_key(**good | own)
        foreign = self.upload(_ROOT, self.stranger)["id"]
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
            self.assertEqual(_ROOT.chain, each.certificate.ca)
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
            self.advance_time(days * _DAY)
            self.server.run_timers()
            sent = self.notifications("certificate.expiring")
            self.assertEqual(total, len(sent), days)
        announced = sent[0][1]["certificate"]
        self.assertEqual(row, row | announced)
        self.assertEqual(row["expires_at"], announced["expires_at"])


class PostQuantum(_Credentials):
    def test_what_is_asked_for_reaches_the_agent_and_the_far_end(self):
        row = self.connect(**_WITH_PPK)
        self.tamper("ipsec_site_connections", row["id"], strict=None)
        for collection, policy in (
            (IKE_POLICIES, self.home.ike),
            (IPSEC_POLICIES, self.home.ipsec),
        ):
            self.user.update(
                collection, policy["id"], additional_key_exchange="MLKEM768"
            )
        found = self.as_agent_reads(row)
        self.assertEqual(model.Ppk("office", PPK), found.ppk)
        self.assertEqual("mlkem768", found.ipsec.additional_key_exchange)
        self.assertTrue(found.strict)
        files = self.user.call("GET", f"{CONNECTIONS}/{row['id']}/peer_config")
        for text in ("ppk_required = yes", "ke1_mlkem768", PPK.encode().hex()):
            self.assertIn(text, files["peer_config"]["swanctl"])
        for fact in ("ML-KEM", "post-quantum key"):
            self.assertIn(fact, problems()["VPN switch back"])
        self.edit(row, ppk=None, ppk_id=None)
        self.assertIsNone(self.as_agent_reads(row).ppk)

    def test_what_could_come_up_without_it_is_refused(self):
        ike, ipsec = self.home.ike["id"], self.home.ipsec["id"]
        ml_kem = {"additional_key_exchange": "mlkem768"}
        with self.refused(400, "HTTPBadRequest", "shorter than 32"):
            self.connect(ppk="short", ppk_id="office")
        with self.refused(400, "VPNInvalidField", "for ppk_id"):
            self.connect(ppk=PPK)
        row = self.connect(**_WITH_PPK)
        with self.refused(400, "VPNCombinationNotSupported", "a ppk needs"):
            self.user.update(IKE_POLICIES, ike, ike_version="v1")
        with self.refused(
            400, "VPNCombinationNotSupported", "IKE policy needs"
        ):
            self.user.update(IPSEC_POLICIES, ipsec, **ml_kem)
        self.edit(row, ppk=None, ppk_id=None)
        with self.refused(400, "VPNCombinationNotSupported", "ike_version v2"):
            self.user.update(IKE_POLICIES, ike, ike_version="v1", **ml_kem)
        self.fetched()
        with self.refused(409, "VPNFeatureNotAvailable", "additional_key"):
            self.user.update(IKE_POLICIES, ike, **ml_kem)
        with self.refused(409, "VPNFeatureNotAvailable", "run ppk"):
            self.edit(row, **_WITH_PPK)


class SecretsAtRest(_Credentials):
    def run_command(self, action):
        """Give its exit status and all that it prints."""
        with (
            contextlib.redirect_stdout(io.StringIO()) as output,
            contextlib.redirect_stderr(output),
        ):
            return command.run(action), output.getvalue()

    def rotated(self):
        """Create a connection that has four keys and a PPK."""
        row = self.routed(**_WITH_PPK)
        for number in (1, 2):
            body = {"rotate_key": {"psk": NEW_KEY, "tunnel": number}}
            self.user.call(
                "PUT", f"{CONNECTIONS}/{row['id']}/rotate_key", body
            )
        return self.user.show(CONNECTIONS, row["id"])

    def in_clear(self):
        stored = "".join(self.stored())
        return [k for k in (KEY, SECOND_KEY, NEW_KEY, PPK) if k in stored]

    def test_secrets_that_need_a_key_are_refused_without_one(self):
        self.configure("vpnaas", secret_keys=[])
        for attempt in (self.upload, lambda: self.connect(**_WITH_PPK)):
            with self.refused(409, "VPNSecretKeysMissing", "secret_keys"):
                attempt()
        self.upload(_ROOT, private_key=None)
        for keys, cause in (([], "needs [vpnaas]"), ([OLD, KEY], "entry 2")):
            self.configure(
                "vpnaas", secret_keys=keys, encrypt_pre_shared_keys=True
            )
            status, output = self.run_command("encrypt")
            self.assertEqual(1, status)
            self.assertIn(cause, output)
            self.assertNotIn(KEY, output)

    def test_no_secret_is_stored_logged_or_announced(self):
        # These are the levels that the manual gives for debugging.
        for name, level in (
            ("neutron_vpnaas", logging.DEBUG),
            ("neutron", logging.DEBUG),
            ("neutron.api.v2.base", logging.INFO),
        ):
            logging.getLogger(name).setLevel(level)
            self.addCleanup(logging.getLogger(name).setLevel, logging.NOTSET)
        self.configure("vpnaas", encrypt_pre_shared_keys=True)
        row = self.rotated()
        self.as_agent_reads(row)
        body = {"ipsec_site_connection": {"ppk": PPK}}
        self.user.call("PUT", f"vpn/ipsec_site_connections/{row['id']}", body)
        with self.assertLogs("oslo_policy", logging.DEBUG) as checks:
            self.user.call("GET", f"{CONNECTIONS}/{row['id']}/peer_config")
        self.assertNotIn(NEW_KEY, str(checks.output))
        self.upload()
        with self.refused(400, "VPNInvalidField"):
            self.upload(certificate=_OWN.private_key + _OWN.chain)
        public = "".join(
            [*self.stored(), json.dumps(self.notifications()), self.log]
        )
        private_key = _OWN.private_key.splitlines()[2]
        for secret in (KEY, SECOND_KEY, NEW_KEY, PPK, private_key, OLD):
            self.assertNotIn(secret, public)
        self.assertEqual([row], self.user.list(CONNECTIONS, psk=NEW_KEY))
        self.assertEqual([], self.user.list(CONNECTIONS, psk=KEY))
        self.report("north", row, "ACTIVE", row["generation"])
        (stored,) = self.sql("SELECT * FROM ipsec_site_connections")
        self.assertEqual(
            [], [n for n in stored if "previous" in n and stored[n]]
        )

    def test_command_changes_only_how_secrets_are_stored(self):
        row, certificate = self.rotated(), self.upload()
        before = self.as_agent_reads(row)
        self.assertIn(
            "clear: 4.\nThey stay so", self.run_command("encrypt")[1]
        )
        self.assertEqual([KEY, SECOND_KEY, NEW_KEY], self.in_clear())
        for keys, is_on, action, in_clear in (
            ([OLD], True, "encrypt", 0),
            ([NEW, OLD], False, "encrypt", 0),
            ([NEW], False, "write-back", 4),
        ):
            self.configure(
                "vpnaas", secret_keys=keys, encrypt_pre_shared_keys=is_on
            )
            self.assertEqual(
                (0, f"Rows: 2. Lost secrets: 0. Keys in clear: {in_clear}.\n"),
                self.run_command(action),
            )
            self.assertEqual(bool(in_clear), bool(self.in_clear()))
            self.assertEqual(
                not in_clear, "write-back" in problems()["VPN switch back"]
            )
            self.assertEqual(row, self.user.show(CONNECTIONS, row["id"]))
            self.assertEqual(before, self.as_agent_reads(row))
        self.user.delete(CERTIFICATES, certificate["id"])

    def test_key_that_upstream_writes_counts(self):
        self.configure("vpnaas", encrypt_pre_shared_keys=True)
        row = self.rotated()
        self.tamper("ipsec_site_connections", row["id"], psk="upstream's")
        auth = self.as_agent_reads(row).auth
        self.assertEqual(("upstream's", None), (auth.secret, auth.previous))

    def test_lost_key_fails_no_listing_and_destroys_no_secret(self):
        self.configure("vpnaas", encrypt_pre_shared_keys=True)
        row = self.rotated()
        certificates = self.with_certificates()
        other = self.connect_without_key(
            peer_cidrs=["10.3.0.0/24"], **certificates
        )
        self.configure("vpnaas", secret_keys=[NEW])
        self.assertEqual(
            [(None, None)] * 2,
            [
                (each["psk"], each["ppk"])
                for each in self.user.list(CONNECTIONS)
            ],
        )
        for each in (row, other):
            self.assertTrue(self.as_agent_reads(each).secrets_lost)
        with self.refused(409, "VPNConnectionNotRunning", "cannot decrypt"):
            self.user.call("GET", f"{CONNECTIONS}/{row['id']}/peer_config")
        shown = self.user.show(CONNECTIONS, row["id"])
        self.assertIsNone(shown["previous_key_expires_at"])
        with self.refused(400, "VPNInvalidField", "grace_period"):
            body = {"rotate_key": {"psk": KEY, "tunnel": 1}}
            self.user.call(
                "PUT", f"{CONNECTIONS}/{row['id']}/rotate_key", body
            )
        with self.refused(400, "VPNInvalidField", "cannot decrypt"):
            self.edit(row, **certificates)
        status, output = self.run_command("encrypt")
        self.assertEqual(1, status)
        self.assertIn(f"No key decrypts ppk of connection {row['id']}", output)
        self.edit(
            row, mtu=1400, tunnels=[tunnel(2, psk=None), tunnel(1, psk=KEY)]
        )
        older = [each for each in self.capabilities if each != "secrets_lost"]
        self.sync("north", None, older)
        self.assert_reads(row, "ERROR", "SECRET_UNAVAILABLE")
        self.configure("vpnaas", secret_keys=[NEW, OLD])
        found = self.as_agent_reads(row)
        self.assertFalse(found.secrets_lost)
        self.assertEqual(
            [(NEW_KEY, PPK), (KEY, PPK)],
            [(each.auth.secret, each.ppk.secret) for each in found.per_tunnel],
        )
