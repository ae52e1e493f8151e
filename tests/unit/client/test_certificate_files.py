"""Certificates, keys and CRLs, as users have them."""

import textwrap
import unittest

from cryptography.hazmat.primitives.serialization import pkcs7

from neutron_vpnaas_client import _certificate_files as files
from tests.unit.client import made_up_pki as pki

OWN, CA, CRL = (
    each.public_bytes(pki.PEM).decode()
    for each in (pki.CERTIFICATE, pki.CA, pki.CRL)
)
KEY = pki.key_bytes(pki.KEY).decode()


def _no_password():
    raise AssertionError("It asked for a password that it does not need.")


def read(data, password=_no_password):
    found = files.parse(data, password)
    (key,) = found.keys or [None]
    return (
        files.chain_text(found.certificates, key),
        files.key_text(key) if key else "",
        files.crl_text(found.crls),
    )


class CertificateFilesTest(unittest.TestCase):
    def test_pem_however_it_was_saved(self):
        plain = CA + KEY + OWN + CRL + CRL
        for text in (
            plain,
            plain.replace("\n", "\r\n"),
            plain.replace("-\n-", "--"),
            textwrap.indent(plain, "    "),
            f"Bag Attributes\n  name: Köln\n{CA}\nsubject=gw\n{plain}Regards",
        ):
            for encoding in ("utf-8", "utf-8-sig", "utf-16", "cp1252"):
                self.assertEqual(
                    (OWN + CA, KEY, CRL + CRL), read(text.encode(encoding))
                )

    def test_binary_formats(self):
        both = [pki.CERTIFICATE, pki.CA]
        for data, expected in (
            (pki.CERTIFICATE.public_bytes(pki.DER), (OWN, "", "")),
            (pki.CRL.public_bytes(pki.DER), ("", "", CRL)),
            (pki.key_bytes(pki.KEY, pki.DER), ("", KEY, "")),
            (pki.as_pkcs12(None), (OWN + CA, KEY, "")),
        ):
            self.assertEqual(expected, read(data))
        for encoding in (pki.PEM, pki.DER):
            data = pkcs7.serialize_certificates(both, encoding)
            found = files.parse(data, _no_password)
            self.assertCountEqual(both, found.certificates)

    def test_password(self):
        for data in (
            pki.as_pkcs12(pki.PASSWORD),
            pki.key_bytes(pki.KEY, pki.PEM, pki.PASSWORD),
            pki.key_bytes(pki.KEY, pki.DER, pki.PASSWORD),
            pki.key_bytes(
                pki.KEY, pki.PEM, pki.PASSWORD, "TraditionalOpenSSL"
            ),
        ):
            self.assertEqual(KEY, read(data, lambda: pki.PASSWORD)[1])
            for wrong in (b"", b"wrong"):
                with self.assertRaisesRegex(ValueError, "password is wrong"):
                    read(data, lambda wrong=wrong: wrong)

    def test_damaged_block_is_never_passed_over(self):
        for text, label in (
            (OWN + CA[:-40], "CERTIFICATE"),
            (OWN + KEY[:60] + KEY[70:], "PRIVATE KEY"),
            (CRL + CRL[:100], "X509 CRL"),
        ):
            with self.assertRaisesRegex(ValueError, f"its {label} is damaged"):
                read(text.encode())
