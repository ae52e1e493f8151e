"""Reading and checking certificates, keys and CRLs. Nothing here does I/O.

Each check raises a ValueError with the reason, which never quotes the input.
"""

from collections.abc import Sequence
import contextlib
import datetime
import ipaddress
import re
from typing import Any

from cryptography import exceptions
from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric import ed25519
from cryptography.hazmat.primitives.asymmetric import rsa

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.extensions.schema import key_redaction
from neutron_vpnaas.ike import limits

Chain = Sequence[x509.Certificate]

_MOST_CERTIFICATES = 10
_RSA_BITS = range(2048, 8192 + 1)
_CURVES = (ec.SECP256R1, ec.SECP384R1, ec.SECP521R1)
_PEM = serialization.Encoding.PEM
# A certificate that was made just now may be ahead of our clock.
_CLOCK_SKEW = datetime.timedelta(minutes=5)
# The daemons know these parts of a name, for which RFC 4514 has no word.
_NAME_PARTS = {
    x509.NameOID.EMAIL_ADDRESS: "E",
    x509.NameOID.SERIAL_NUMBER: "serialNumber",
}
_UNREADABLE = (
    *(ValueError, TypeError, exceptions.UnsupportedAlgorithm),
    *(x509.InvalidVersion, x509.DuplicateExtension),
    x509.UnsupportedGeneralNameType,
)


def load(text: str) -> list[x509.Certificate]:
    return x509.load_pem_x509_certificates(_bytes(text))


def pem(chain: Chain) -> str:
    return "".join(each.public_bytes(_PEM).decode() for each in chain)


def read_chain(text: str, now: datetime.datetime) -> Chain:
    """Give the certificates of an upload, each before its issuer."""
    if key_redaction.PRIVATE_KEY.search(text):
        raise ValueError(
            "it holds a private key, which belongs in private_key"
        )
    try:
        chain = list(dict.fromkeys(load(text)))
        for each in chain:
            describe(each)
    except _UNREADABLE:
        raise ValueError("it is not a certificate in PEM form") from None
    if len(chain) > _MOST_CERTIFICATES:
        raise ValueError(f"it has more than {_MOST_CERTIFICATES} certificates")
    for each in chain:
        if why := _weakness(each) or _untimeliness(each, now):
            raise ValueError(
                f"the certificate of '{name(each.subject)}' {why}"
            )
    return sorted(chain, key=lambda each: (_is_ca(each), -_depth(each, chain)))


def read_key(text: str, certificate: x509.Certificate) -> str:
    """Give the certificate's private key as PKCS#8."""
    try:
        # Validating a huge RSA key takes minutes, so the match comes first.
        key = serialization.load_pem_private_key(
            _bytes(text), None, unsafe_skip_rsa_key_validation=True
        )
        if is_match := key.public_key() == certificate.public_key():
            serialization.load_pem_private_key(_bytes(text), None)
    except TypeError:
        raise ValueError("it has a password; send it without one") from None
    except _UNREADABLE:
        raise ValueError("it is not a private key in PEM form") from None
    if not is_match:
        whose = name(certificate.subject)
        raise ValueError(f"it does not match the certificate of '{whose}'")
    form = serialization.PrivateFormat.PKCS8
    return key.private_bytes(_PEM, form, serialization.NoEncryption()).decode()


def read_crl(
    text: str, chain: Chain, stored: str | None, now: datetime.datetime
) -> str:
    if text.count("BEGIN X509 CRL") > 1:
        raise ValueError("it holds several CRLs, and only one can be stored")
    try:
        crl = x509.load_pem_x509_crl(_bytes(text))
        signers = [
            each
            for each in chain
            if crl.issuer == each.subject
            and crl.is_signature_valid(_public_key(each))
        ]
        kinds = [type(each.value) for each in crl.extensions]
    except _UNREADABLE:
        raise ValueError("it is not a CRL in PEM form") from None
    most = limits.MAX_CRL_BYTES
    if len(crl.public_bytes(serialization.Encoding.DER)) > most:
        raise ValueError(f"as DER it is larger than {most} bytes")
    if not signers:
        raise ValueError(
            "none of the certificates has signed it; send that CA's own CRL, "
            "or null"
        )
    if x509.DeltaCRLIndicator in kinds:
        raise ValueError("it is a delta CRL; send the full one")
    if crl.last_update_utc.replace(tzinfo=None) > now + _CLOCK_SKEW:
        raise ValueError("it is dated in the future")
    if stored:
        _check_successor(crl, x509.load_pem_x509_crl(_bytes(stored)), chain)
    _check_usable(crl, signers[0])
    return crl.public_bytes(_PEM).decode()


def _check_usable(
    crl: x509.CertificateRevocationList, ca: x509.Certificate
) -> None:
    """Refuse a CRL that strongSwan would load, and then overlook."""
    key_id = x509.SubjectKeyIdentifier.from_public_key(ca.public_key()).digest
    for value in (each.value for each in ca.extensions):
        if isinstance(value, x509.SubjectKeyIdentifier):
            key_id = value.digest
        elif isinstance(value, x509.KeyUsage) and not value.crl_sign:
            raise ValueError("the key usage of its CA lacks cRLSign")
    if not any(
        isinstance(each.value, x509.AuthorityKeyIdentifier)
        and each.value.key_identifier == key_id
        for each in crl.extensions
    ):
        raise ValueError(
            "it lacks its CA's key identifier; with OpenSSL, put "
            "authorityKeyIdentifier = keyid into the CA's crl_extensions"
        )


def _check_successor(
    new: x509.CertificateRevocationList,
    old: x509.CertificateRevocationList,
    chain: Chain,
) -> None:
    """Refuse a CRL that would let revoked peers in again."""
    if new.issuer == old.issuer:
        if new.last_update_utc < old.last_update_utc:
            raise ValueError("it is older than the stored one")
    elif any(each.subject == old.issuer for each in chain):
        raise ValueError(
            f"the stored one is from '{name(old.issuer)}', and only one can "
            "be stored; to drop that one, set crl to null first"
        )


def expiry(chain: Chain) -> datetime.datetime:
    return min(c.not_valid_after_utc for c in chain).replace(tzinfo=None)


def describe(certificate: x509.Certificate) -> dict[str, Any]:
    digest = certificate.fingerprint(hashes.SHA256())
    return {
        "subject": name(certificate.subject),
        "issuer": name(certificate.issuer),
        "names": names(certificate),
        "fingerprint": digest.hex(":").upper(),
        "key_type": key_type(certificate),
    }


def name(subject: x509.Name) -> str:
    """Spell a name as the daemons do, in the certificate's own order."""
    return _printable(
        ", ".join(part.rfc4514_string(_NAME_PARTS) for part in subject)
    )


def names(certificate: x509.Certificate) -> list[str]:
    kinds = (x509.DNSName, x509.IPAddress, x509.RFC822Name)
    return [
        _printable(str(each.value))
        for extension in certificate.extensions
        if isinstance(extension.value, x509.SubjectAlternativeName)
        for each in extension.value
        if isinstance(each, kinds)
    ]


def key_type(certificate: x509.Certificate) -> str | None:
    match key := certificate.public_key():
        case rsa.RSAPublicKey():
            return f"RSA-{key.key_size}"
        case ec.EllipticCurvePublicKey() if isinstance(key.curve, _CURVES):
            return f"ECDSA-{key.key_size}"
        case ed25519.Ed25519PublicKey():
            return "Ed25519"
    return None


def has_identity(certificate: x509.Certificate, identity: str) -> bool:
    if model.DISTINGUISHED_NAME.fullmatch(identity):
        return _parts(identity) == _parts(name(certificate.subject))
    with contextlib.suppress(ValueError):
        identity = str(ipaddress.ip_address(identity))
    return identity.lstrip("@").lower() in map(str.lower, names(certificate))


def has_root(chain: Chain) -> bool:
    """Say whether the issuers of each certificate lead to a root in here."""
    issuers = {each.subject: each.issuer for each in chain if _is_ca(each)}
    names = {each.issuer for each in chain}
    for _ in chain:
        if not names <= issuers.keys():
            return False
        names = {issuers[each] for each in names}
    return all(issuers.get(each) == each for each in names)


def _parts(text: str) -> list[str]:
    parts = re.split("[,/]", text.lower().replace("emailaddress=", "e="))
    return [part.strip() for part in parts if part]


def _is_ca(certificate: x509.Certificate) -> bool:
    return any(
        isinstance(each.value, x509.BasicConstraints) and each.value.ca
        for each in certificate.extensions
    )


def _depth(certificate: x509.Certificate, chain: Chain) -> int:
    """Count the names above the certificate's own, as far as they are here."""
    issuers = {each.subject: each.issuer for each in chain}
    seen = {certificate.subject}
    issuer = certificate.issuer
    while issuer in issuers and issuer not in seen:
        seen.add(issuer)
        issuer = issuers[issuer]
    return len(seen)


def _weakness(certificate: x509.Certificate) -> str | None:
    key = certificate.public_key()
    if not key_type(certificate):
        return (
            "has a weak or unknown kind of key; use RSA, Ed25519, or ECDSA "
            "with P-256, P-384 or P-521"
        )
    if isinstance(key, rsa.RSAPublicKey) and key.key_size not in _RSA_BITS:
        fault = "a weak" if key.key_size < _RSA_BITS[0] else "an oversized"
        return (
            f"has {fault} key of {key.key_size} bits; RSA takes "
            f"{_RSA_BITS[0]} to {_RSA_BITS[-1]}"
        )
    try:
        digest = certificate.signature_hash_algorithm
    except exceptions.UnsupportedAlgorithm:
        return "has an unknown kind of signature"
    # Nobody relies on a root's signature of itself.
    is_root = certificate.subject == certificate.issuer
    if digest and digest.name in ("md5", "sha1") and not is_root:
        return f"has a weak signature, made with {digest.name}"
    return None


def _untimeliness(
    certificate: x509.Certificate, now: datetime.datetime
) -> str | None:
    start = certificate.not_valid_before_utc.replace(tzinfo=None)
    if (end := expiry([certificate])) <= now:
        return f"expired at {end:{constants.TIME_FORMAT}}"
    if start > now + _CLOCK_SKEW:
        return f"is not valid before {start:{constants.TIME_FORMAT}}"
    return None


def _public_key(certificate: x509.Certificate) -> Any:
    """Every key that read_chain lets in can sign, which its type hides."""
    return certificate.public_key()


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)


def _bytes(text: str) -> bytes:
    return text.encode(errors="replace")
