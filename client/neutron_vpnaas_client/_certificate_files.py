"""Certificates, private keys and CRLs, from files in any common format."""

from collections.abc import Callable
import contextlib
import dataclasses
import re
from typing import TypeVar

from cryptography import exceptions
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import types
from cryptography.hazmat.primitives.serialization import pkcs7
from cryptography.hazmat.primitives.serialization import pkcs12

from neutron_vpnaas_client import _files

_PEM = serialization.Encoding.PEM
_BEGIN = re.compile(r"(?=-----BEGIN )")
_Password = Callable[[], bytes]
_Opened = TypeVar("_Opened")


class _WrongPassword(Exception):
    pass


@dataclasses.dataclass
class Contents:
    certificates: list[x509.Certificate] = dataclasses.field(
        default_factory=list
    )
    keys: list[types.PrivateKeyTypes] = dataclasses.field(default_factory=list)
    crls: list[x509.CertificateRevocationList] = dataclasses.field(
        default_factory=list
    )


def parse(data: bytes, password: _Password) -> Contents:
    """Ask for the password only if it is needed. Raise ValueError if bad."""
    found = Contents()
    try:
        if not _add_der(found, data, password):
            lines = map(str.strip, _files.as_text(data).splitlines())
            for block in _BEGIN.split("\n".join(lines))[1:]:
                _add_pem(found, block, password)
    except exceptions.UnsupportedAlgorithm as error:
        raise ValueError(str(error)) from None
    except _WrongPassword:
        raise ValueError("the password is wrong") from None
    return found


def chain_text(
    certificates: list[x509.Certificate], key: types.PrivateKeyTypes | None
) -> str:
    """Give each once, with the key's own first."""
    ordered = sorted(
        dict.fromkeys(certificates),
        key=lambda each: bool(key and each.public_key() != key.public_key()),
    )
    return "".join(each.public_bytes(_PEM).decode() for each in ordered)


def key_text(key: types.PrivateKeyTypes) -> str:
    return key.private_bytes(
        _PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    ).decode()


def crl_text(crls: list[x509.CertificateRevocationList]) -> str:
    return "".join(each.public_bytes(_PEM).decode() for each in crls)


def _add_pem(found: Contents, block: str, password: _Password) -> None:
    label, data = (
        block.split("-----")[1].removeprefix("BEGIN "),
        block.encode(),
    )
    try:
        if label.endswith("PRIVATE KEY"):
            load = serialization.load_pem_private_key
            found.keys.append(_open(load, data, password))
        elif label.endswith("CERTIFICATE"):
            found.certificates.append(x509.load_pem_x509_certificate(data))
        elif label == "PKCS7":
            found.certificates += pkcs7.load_pem_pkcs7_certificates(data)
        elif label == "X509 CRL":
            found.crls.append(x509.load_pem_x509_crl(data))
    except ValueError:
        raise ValueError(
            f"its {label} is damaged, or of a kind that is not supported"
        ) from None


def _add_der(found: Contents, data: bytes, password: _Password) -> bool:
    """Say whether the data is in one of the binary formats."""
    with contextlib.suppress(ValueError):
        found.certificates.append(x509.load_der_x509_certificate(data))
        return True
    with contextlib.suppress(ValueError):
        found.crls.append(x509.load_der_x509_crl(data))
        return True
    with contextlib.suppress(ValueError):
        found.certificates += pkcs7.load_der_pkcs7_certificates(data)
        return True
    with contextlib.suppress(ValueError):
        load = serialization.load_der_private_key
        found.keys.append(_open(load, data, password))
        return True
    with contextlib.suppress(ValueError):
        unpack = pkcs12.load_key_and_certificates
        key, own, others = _open(unpack, data, password)
        found.keys += [key] if key else []
        found.certificates += [own, *others] if own else others
        return True
    return False


def _open(
    load: Callable[[bytes, bytes | None], _Opened],
    data: bytes,
    password: _Password,
) -> _Opened:
    try:
        return load(data, None)
    except TypeError:
        # This is how cryptography reports a locked private key.
        pass
    except ValueError as error:
        # Only the message tells a locked PKCS#12 file from any other data.
        if "Invalid password" not in str(error):
            raise
    try:
        return load(data, password())
    except (TypeError, ValueError):
        raise _WrongPassword from None
