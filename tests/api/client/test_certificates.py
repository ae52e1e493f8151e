"""The commands for certificates and post-quantum keys."""

import logging

from cryptography import fernet

from neutron_vpnaas.ike import _capabilities
from tests.api import route_based
from tests.api.case import IKE_POLICIES
from tests.api.case import IPSEC_POLICIES
from tests.api.client import case
from tests.api.client.case import ON
from tests.unit.client import made_up_pki as pki

SUBJECT = "O=Lab, CN=gw.example.org"
_ABLE = [
    *route_based.ABLE,
    *(_capabilities.CERTIFICATES, _capabilities.PPK, _capabilities.ML_KEM),
]


def pem(*things):
    return b"".join(each.public_bytes(pki.PEM) for each in things).decode()


class CertificatesTest(case.CommandTestCase):
    def setUp(self):
        super().setUp()
        key = fernet.Fernet.generate_key().decode()
        self.configure("vpnaas", secret_keys=[key])
        self.agents.sync("north", capabilities=_ABLE)
        self.p12 = self.save("gw.p12", pki.as_pkcs12(pki.PASSWORD))
        password = self.save("password", pki.PASSWORD + b"\r\n")
        self.unlocked = f"--file {self.p12} --password-file {password}"
        self.ca = self.save("ca.cer", pki.CA.public_bytes(pki.DER))
        self.to_office = (
            f"connect x --router {self.home.router_id} --peer-cidr 10.9.0.0/24"
        )

    def upload(self):
        return (
            self.json(f"certificate create gw {self.unlocked}"),
            self.json(f"certificate create ca --file {self.ca}"),
        )

    def sent(self):
        reply = self.agents.sync("north", capabilities=_ABLE)
        (row,) = (
            row
            for service in reply["services"]
            for row in service["ipsec_site_connections"]
        )
        return row

    def test_upload_renew_and_delete(self):
        with self.assertLogs("keystoneauth", logging.DEBUG) as logs:
            own, ca = self.upload()
        self.assertNotIn("PRIVATE KEY", "".join(logs.output))
        self.assertEqual(
            [(SUBJECT, True), ("O=Lab, CN=ca", False)],
            [(each["subject"], each["has_private_key"]) for each in (own, ca)],
        )
        self.assertEqual(
            {"certificate": pem(pki.CERTIFICATE, pki.CA)},
            self.json("certificate show gw -c certificate"),
        )
        new = pki.AUTHORITY.issue("gw.example.org", seconds=600)
        renewed = self.save("new.pem", new.private_key + new.chain)
        shown = self.json(f"certificate set gw --file {renewed}")
        self.assertLess(shown["expires_at"], own["expires_at"])
        self.assertTrue(shown["has_private_key"])
        shown = self.json("certificate set gw --no-private-key")
        self.assertFalse(shown["has_private_key"])
        crl = self.save("ca.crl", pki.CRL.public_bytes(pki.DER))
        for option, has_crl in ((f"--crl {crl}", True), ("--no-crl", False)):
            shown = self.json(f"certificate set ca {option}")
            self.assertEqual(has_crl, shown["has_crl"])
        listed = self.json("certificate list")
        self.assertEqual(["gw", "ca"], [each["Name"] for each in listed])
        self.assert_fails(
            "certificate delete gw typo", "no certificate 'typo'"
        )
        self.assertFalse(self.execute("certificate delete gw ca").status)
        self.assertEqual([], self.json("certificate list"))

    def test_bad_files_store_nothing(self):
        other = self.save("other.key", pki.key_bytes(pki.AUTHORITY.key))
        both = pem(pki.CA).encode() + other.read_bytes()
        for flags, words in (
            (
                f"--file {self.p12} --password-file {other}",
                "password is wrong",
            ),
            (f"--file {other}", "a certificate from"),
            (f"--file {self.save('empty', '')}", "it holds none"),
            (f"--file {self.save('big', 'x' * 2**21)}", "larger than 1 MiB"),
            (f"--file {self.ca} --crl {self.ca}", "Cannot read a CRL"),
            (f"{self.unlocked} --private-key {other}", "HTTP 400"),
            (f"{self.unlocked} --file {self.save('b', both)}", "several priv"),
        ):
            self.assert_fails(f"certificate create x {flags}", words)
        self.assertEqual([], self.json("certificate list"))

    def test_connection_goes_from_certificates_to_a_key_and_back(self):
        self.upload()
        key = self.save("key", "a key")
        for far_end in (
            "--peer 203.0.113.1",
            "--tunnel peer=203.0.113.1 --tunnel peer=203.0.113.2",
        ):
            command = f"{self.to_office} {far_end} --peer-id 'O=Far, CN=gw'"
            self.assert_fails(f"{command} --certificate gw", "Give both")
            command += " --certificate gw --peer-ca ca"
            shown = self.json(command)
            self.assertEqual(shown, self.json(command))
            self.assertEqual(SUBJECT, shown["local_id"])
            self.assertNotIn("psk", "".join(shown))
            self.assertEqual(
                pki.key_bytes(pki.KEY).decode(),
                self.sent()["certificate"]["private_key"],
            )
            edit = f"{ON} authentication set x"
            self.json(f"{edit} --key-file {key} --peer-id far.test")
            row = self.row("x")
            for each in row["tunnels"] or [row]:
                self.assertEqual(
                    ("psk", "a key", "far.test"),
                    (row["auth_mode"], each["psk"], each["peer_id"]),
                )
            shown = self.json(f"{edit} --certificate gw --peer-ca ca")
            self.assertEqual("certificate", shown["auth_mode"])
            self.json("disconnect x")

    def test_address_stays_the_identity_if_the_certificate_names_it(self):
        self.upload()
        own = pki.AUTHORITY.issue(self.home.service["external_v4_ip"])
        file = self.save("own", own.chain + own.private_key)
        self.json(f"certificate create address --file {file}")
        edit = f"{ON} authentication set {self.connect()['id']} --peer-ca ca"
        for name, local_id in (("address", ""), ("gw", SUBJECT)):
            shown = self.json(f"{edit} --certificate {name}")
            self.assertEqual(local_id, shown["local_id"])

    def test_post_quantum(self):
        command = f"{self.to_office} --peer 203.0.113.1 --ppk-id one"
        command += " --additional-key-exchange ML-KEM-768"
        shown = self.json(command)
        self.assertEqual(shown, self.json(command))
        self.assertEqual(shown["ppk"], self.sent()["ppk"])
        self.assertRegex(shown["ppk"], "^[0-9a-f]{64}$")
        for phase, path in (("ipsec", IPSEC_POLICIES), ("ike", IKE_POLICIES)):
            self.assertIn("mlkem768", shown[f"{phase}_algorithms"])
            self.json(f"{phase} policy key exchange x --additional none")
            (policy,) = self.user.list(path, name="x")
            self.assertIsNone(policy["additional_key_exchange"])

        edit = f"{ON} authentication set x"
        shown = self.json(f"{edit} --ppk-id two")
        self.assertEqual(shown["ppk"], self.sent()["ppk"])
        self.json(f"{edit} --ppk-file {self.save('ppk', 'p' * 32)}")
        self.assertEqual(["two", "p" * 32], self.ppk())
        self.json(f"{edit} --no-ppk")
        self.assertEqual([None, None], self.ppk())

    def ppk(self):
        return [self.row("x")[name] for name in ("ppk_id", "ppk")]
