"""Reading a connection's certificates, and judging those of its peer."""

from collections.abc import Iterable
from collections.abc import Sequence
import functools
import hashlib
import re

from cryptography import exceptions
from cryptography import x509
from cryptography.hazmat.primitives import serialization

from neutron_vpnaas import model
from neutron_vpnaas.model.reasons import Cause

Certificates = Sequence[x509.Certificate]
Crl = x509.CertificateRevocationList

_CRL = re.compile(r"-+BEGIN X509 CRL-+.*?-+END X509 CRL-+", re.DOTALL)
_remembered = functools.lru_cache(maxsize=4096)


@_remembered
def read(text: str) -> Certificates:
    return x509.load_pem_x509_certificates(text.encode())


@_remembered
def read_crls(text: str | None) -> Sequence[Crl]:
    blocks = _CRL.findall(text or "")
    if text and not blocks:
        raise ValueError("the CRL is not PEM")
    return [x509.load_pem_x509_crl(each.encode()) for each in blocks]


def pem(certificate: x509.Certificate) -> str:
    return certificate.public_bytes(serialization.Encoding.PEM).decode()


def der(item: x509.Certificate | Crl) -> bytes:
    return item.public_bytes(serialization.Encoding.DER)


def digest(*parts: bytes) -> str:
    return hashlib.sha256(b"".join(parts)).hexdigest()[:24]


def is_root(certificate: x509.Certificate) -> bool:
    return certificate.issuer == certificate.subject


def intermediates(certificates: Certificates) -> Certificates:
    return [each for each in certificates if not is_root(each)]


@_remembered
def trusted(ca: str) -> Certificates:
    """Give the CAs that vouch for the peer, without the CAs above them.

    A root that is only there to complete a chain must not let in the holders
    of its other intermediate CAs' certificates.
    """
    below = intermediates(read(ca))
    return [
        each
        for each in read(ca)
        if not any(_is_issued_by(other, each) for other in below)
    ]


def key_digest(certificates: Iterable[x509.Certificate]) -> str:
    """Give a digest that stays when these are renewed with the same keys."""
    form = serialization.PublicFormat.SubjectPublicKeyInfo
    parts = {
        each.subject.public_bytes()
        + each.public_key().public_bytes(serialization.Encoding.DER, form)
        for each in certificates
    }
    return digest(*sorted(parts))


def refusal(connection: model.SiteConnection) -> str | None:
    """Say why no daemon could use the connection's certificates."""
    if not (given := connection.certificate):
        return None
    try:
        read(given.chain), read_crls(given.crl)
        has_root = any(map(is_root, read(given.ca)))
    except ValueError:
        return "its certificates or its CRL cannot be read"
    return None if has_root else "the chain of its peer's CA lacks the root"


def own_fault(given: model.Certificate, now: float) -> Cause | None:
    """Say whether our certificate or the peer's CA is out of date."""
    if not is_valid(read(given.chain)[0], now):
        return Cause.OWN_EXPIRED
    if not any(is_valid(each, now) for each in trusted(given.ca)):
        return Cause.PEER_EXPIRED
    return None


def is_valid(certificate: x509.Certificate, now: float) -> bool:
    start = certificate.not_valid_before_utc.timestamp()
    return start <= now <= certificate.not_valid_after_utc.timestamp()


def chain_of(leaf: x509.Certificate, pool: Certificates) -> Certificates:
    """Give the certificate and its CAs, as far as the pool has them."""
    chain = [leaf]
    while not is_root(last := chain[-1]):
        issuers = (c for c in pool if _is_issued_by(last, c))
        if not (issuer := next((c for c in issuers if c not in chain), None)):
            break
        chain.append(issuer)
    return chain


def peer_fault(
    shown: str, given: model.Certificate, now: float
) -> Cause | None:
    """Judge anew the chain of a peer that a daemon has let in."""
    if cause := _distrust(shown, given.ca, given.crl):
        return cause
    return None if is_valid(read(shown)[0], now) else Cause.PEER_EXPIRED


@_remembered
def _distrust(shown: str, ca: str, crl: str | None) -> Cause | None:
    chain = chain_of(read(shown)[0], [*read(ca), *read(shown)])
    if set(chain).isdisjoint(trusted(ca)):
        return Cause.UNTRUSTED
    is_revoked = any(
        listing.get_revoked_certificate_by_serial_number(each.serial_number)
        for listing in read_crls(crl)
        for each in chain
        if listing.issuer == each.issuer
    )
    return Cause.REVOKED if is_revoked else None


def _is_issued_by(one: x509.Certificate, issuer: x509.Certificate) -> bool:
    try:
        one.verify_directly_issued_by(issuer)
    except (ValueError, TypeError, exceptions.InvalidSignature):
        return False
    return True
