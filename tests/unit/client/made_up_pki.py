"""A made-up CA, certificate and CRL, and the forms that files give them."""

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.serialization import pkcs12

from tests.functional import pki

PEM, DER = serialization.Encoding.PEM, serialization.Encoding.DER
PASSWORD = "pass wörd".encode()
AUTHORITY = pki.authority("ca")
_GATEWAY = AUTHORITY.issue("gw.example.org")
CA, CERTIFICATE, KEY = (
    AUTHORITY.certificate,
    _GATEWAY.certificate,
    _GATEWAY.key,
)
CRL = x509.load_pem_x509_crl(AUTHORITY.crl().encode())


def key_bytes(key, encoding=PEM, password=None, layout="PKCS8"):
    return key.private_bytes(
        encoding, getattr(serialization.PrivateFormat, layout), _lock(password)
    )


def as_pkcs12(password, holder=_GATEWAY):
    return pkcs12.serialize_key_and_certificates(
        b"gw", holder.key, holder.certificate, [CA], _lock(password)
    )


def _lock(password):
    if password is None:
        return serialization.NoEncryption()
    return serialization.BestAvailableEncryption(password)
