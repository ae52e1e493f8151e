"""Throw-away CAs, with their certificates and CRLs."""

import dataclasses
import datetime
import functools
import ipaddress

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.asymmetric import rsa

_PEM = serialization.Encoding.PEM
_DAY = 86400
_NEW_KEY = {
    # An RSA key takes long to make, so all certificates share one.
    "rsa": functools.cache(lambda: rsa.generate_private_key(65537, 2048)),
    "ecdsa": lambda: ec.generate_private_key(ec.SECP256R1()),
    "ed25519": ed25519.Ed25519PrivateKey.generate,
}


@dataclasses.dataclass(frozen=True)
class Holder:
    certificate: x509.Certificate
    key: object
    issuer: "Holder | None"

    @property
    def chain(self):
        """Its own certificate, and all up to the root."""
        own = self.certificate.public_bytes(_PEM).decode()
        return own + (self.issuer.chain if self.issuer else "")

    @property
    def private_key(self):
        form = serialization.PrivateFormat.PKCS8
        clear = serialization.NoEncryption()
        return self.key.private_bytes(_PEM, form, clear).decode()

    def issue(self, identity, kind="ecdsa", seconds=_DAY, url=None):
        """The identity is an address or a host name."""
        try:
            name = x509.IPAddress(ipaddress.ip_address(identity))
        except ValueError:
            name = x509.DNSName(identity)
        extensions = [x509.SubjectAlternativeName([name])]
        if url:
            extensions += _pointing_at(x509.UniformResourceIdentifier(url))
        return _make(identity, _NEW_KEY[kind](), self, seconds, extensions)

    def crl(self, *revoked, names_key=True):
        """It is overdue, which must change nothing."""
        builder = x509.CertificateRevocationListBuilder(
            self.certificate.subject, _from_now(-120), _from_now(-60)
        )
        if names_key:
            of_key = x509.AuthorityKeyIdentifier.from_issuer_public_key
            builder = builder.add_extension(
                of_key(self.key.public_key()), False
            )
        for each in revoked:
            entry = x509.RevokedCertificateBuilder(
                each.certificate.serial_number, _from_now(-120)
            )
            builder = builder.add_revoked_certificate(entry.build())
        signed = builder.sign(self.key, _hash_for(self.key))
        return signed.public_bytes(_PEM).decode()


def authority(name, issuer=None, kind="ecdsa"):
    signs = [False] * 5 + [True, True, False, False]
    extensions = [x509.BasicConstraints(True, None), x509.KeyUsage(*signs)]
    return _make(name, _NEW_KEY[kind](), issuer, 365 * _DAY, extensions)


def _make(name, key, issuer, seconds, extensions):
    subject = x509.Name.from_rfc4514_string(f"CN={name},O=Lab")
    builder = x509.CertificateBuilder(
        issuer.certificate.subject if issuer else subject,
        subject,
        key.public_key(),
        x509.random_serial_number(),
        _from_now(-_DAY),
        _from_now(seconds),
    )
    for each in extensions:
        is_critical = isinstance(each, x509.BasicConstraints)
        builder = builder.add_extension(each, is_critical)
    signer = issuer.key if issuer else key
    return Holder(builder.sign(signer, _hash_for(signer)), key, issuer)


def _pointing_at(url):
    oids = x509.AuthorityInformationAccessOID
    sources = [
        x509.AccessDescription(o, url) for o in (oids.OCSP, oids.CA_ISSUERS)
    ]
    point = x509.DistributionPoint([url], None, None, None)
    return [
        x509.AuthorityInformationAccess(sources),
        x509.CRLDistributionPoints([point]),
    ]


def _hash_for(key):
    is_pure = isinstance(key, ed25519.Ed25519PrivateKey)
    return None if is_pure else hashes.SHA256()


def _from_now(seconds):
    now = datetime.datetime.now(datetime.UTC)
    return now + datetime.timedelta(seconds=seconds)
