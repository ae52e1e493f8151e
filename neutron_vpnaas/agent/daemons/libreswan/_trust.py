"""Gives pluto its certificates, through the NSS database that it reads.

pluto has one list of trusted CAs for all its connections, and tells CAs apart
only by their names. NSS also answers from its cache for minutes after a CRL
has changed. So a router has one CA, and a revocation restarts its pluto.
"""

from collections.abc import Sequence
import functools
import logging
import pathlib

from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import pkcs12

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _certificates
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.privileged import pluto

LOG = logging.getLogger(__name__)

Connections = Sequence[model.SiteConnection]
_Sources = dict[str, model.Certificate]


def refusal(connection: model.SiteConnection) -> str | None:
    reason, given = _certificates.refusal(connection), connection.certificate
    if reason or not given:
        return reason
    own = _certificates.read(given.chain)
    keys = [
        each.public_key() for each in (*own, *_certificates.read(given.ca))
    ]
    usual = rsa.RSAPublicKey | ec.EllipticCurvePublicKey
    if not all(isinstance(each, usual) for each in keys):
        return "Libreswan takes only certificates with RSA or ECDSA keys"
    if connection.ike.version == 1 and not _is_rsa(own[0]):
        return "Libreswan's IKEv1 takes only certificates with RSA keys"
    issuers = {each.subject for each in _certificates.trusted(given.ca)}
    name = _issuer_name(given)
    if name and len(issuers) > 1:
        return "Libreswan can trust several CAs only if all are roots"
    if name and not model.DISTINGUISHED_NAME.fullmatch(name):
        return "its CA's name has characters that Libreswan cannot be given"
    return None


def clashes(connections: Connections) -> dict[str, str]:
    """Refuse those that need other CAs or certificates than earlier ones."""
    accepted: list[tuple[str, model.Certificate]] = []
    refused = {}
    for each in connections:
        if not (given := each.certificate):
            continue
        for id_, other in accepted:
            if _roots(given) != _roots(other):
                refused[each.id] = (
                    f"connection {id_} has another root CA, and Libreswan "
                    "cannot keep two apart on one router"
                )
            elif _issuer_name(given) == _issuer_name(other) != "" and (
                describe(given) != describe(other)
            ):
                refused[each.id] = (
                    f"connection {id_} has another CA with the same name, and "
                    "Libreswan cannot keep the two apart"
                )
            elif _nickname(given) == _nickname(other) and (
                given.chain != other.chain
            ):
                refused[each.id] = (
                    f"connection {id_} has another certificate with the same "
                    "subject, and Libreswan keeps one for each subject"
                )
        if each.id not in refused:
            accepted.append((each.id, given))
    return refused


def variables(given: model.Certificate, ike: model.Ike) -> dict[str, str]:
    """Give what the template needs. A renewal changes none of it."""
    # pluto signs with RSA whenever that is listed, whichever key it has.
    methods = "rsasig,ecdsa" if ike.version == 2 else "rsasig"
    is_rsa = _is_rsa(_certificates.read(given.chain)[0])
    return {
        "nickname": _nickname(given),
        "issuer": _issuer_name(given),
        "methods": methods if is_rsa else "ecdsa",
    }


def describe(given: model.Certificate) -> str:
    """Give a line that changes when the peer must authenticate again."""
    return _certificates.key_digest(_certificates.trusted(given.ca))


class Database:
    """Keeps one pluto's NSS database in step with its connections."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._folder = folder
        self._file = statedir.JsonFile(folder / "trust.json")
        state = self._file.read(if_damaged={"roots": "unknown"})
        # These are digests of the roots that pluto has had, and by connection
        # id of what is revoked.
        self._roots: str = state.get("roots", "")
        self._revoked: dict[str, str] = state.get("revoked", {})
        # By the name of each file that was imported, a digest of it.
        self._imported: dict[str, str] = state.get("imported", {})
        self._sources: _Sources = {}

    def is_outdated(self, connections: Connections) -> bool:
        """Say whether pluto must restart to judge peers as these ask."""
        return bool(self._roots) and any(
            _roots(given) != self._roots
            or self._revoked.get(id_, _revoked(given)) != _revoked(given)
            or _revoked(given) not in ("", *self._revoked.values())
            for id_, given in _sources(connections).items()
        )

    def daemon_has_started(self) -> None:
        """A new pluto has an empty database."""
        self._roots, self._revoked = "", {}
        self._imported, self._sources = {}, {}
        self._file.write({})

    def fill(self, connections: Connections) -> None:
        sources = _sources(connections)
        if sources == self._sources and (sources or not self._imported):
            return
        files = {
            k: v
            for each in set(sources.values())
            for k, v in _files(each).items()
        }
        digests = {name: digest for name, (digest, _) in files.items()}
        news = {
            name: content
            for name, (digest, content) in files.items()
            if self._imported.get(name) != digest
        }
        gone = self._imported.keys() - files.keys()
        news |= {name: b"" for name in gone if name.endswith(".p12")}
        self._roots = next(map(_roots, sources.values()), self._roots)
        self._revoked = {id_: _revoked(each) for id_, each in sources.items()}
        state = {"roots": self._roots, "revoked": self._revoked}
        # If the agent dies now, the next one must know whom pluto may trust.
        self._file.write({**state, "imported": self._imported})
        if news:
            self._import(news)
        self._file.write({**state, "imported": digests})
        self._imported, self._sources = digests, sources

    def _import(self, files: dict[str, bytes]) -> None:
        """Pass the keys to privsep as files, as it may log its arguments."""
        inbox = self._folder / pluto.IMPORTS
        statedir.remove(inbox)
        inbox.mkdir()
        try:
            for name, content in files.items():
                statedir.write(inbox / name, content)
            for error in pluto.import_certificates(str(self._folder)):
                LOG.warning("Router %s: %s", self._folder.name, error)
        finally:
            statedir.remove(inbox)


def _sources(connections: Connections) -> _Sources:
    return {c.id: c.certificate for c in connections if c.certificate}


def _files(given: model.Certificate) -> dict[str, tuple[str, bytes]]:
    """Give each file by its name, with a digest of its public part."""
    own, *chain = _certificates.read(given.chain)
    key = serialization.load_pem_private_key(given.private_key.encode(), None)
    assert isinstance(key, rsa.RSAPrivateKey | ec.EllipticCurvePrivateKey)
    name = _nickname(given)
    bundle = pkcs12.serialize_key_and_certificates(
        name.encode(), key, own, None, serialization.NoEncryption()
    )
    files = {
        f"{name}.p12": (_certificates.digest(given.chain.encode()), bundle)
    }
    # pluto trusts every root in the database, so our own must stay out.
    cas = [*_certificates.read(given.ca), *_certificates.intermediates(chain)]
    for kind, items in (
        ("root", filter(_certificates.is_root, cas)),
        ("ca", _certificates.intermediates(cas)),
        ("crl", _certificates.read_crls(given.crl)),
    ):
        for content in map(_certificates.der, items):
            digest = _certificates.digest(content)
            files[f"{digest}.{kind}"] = digest, content
    return files


@functools.lru_cache(maxsize=4096)
def _revoked(given: model.Certificate) -> str:
    """Give a digest of what the CRL revokes, or nothing if it is empty."""
    parts = sorted(
        crl.issuer.public_bytes() + b"%x;" % entry.serial_number
        for crl in _certificates.read_crls(given.crl)
        for entry in crl
    )
    return _certificates.digest(*parts) if parts else ""


@functools.lru_cache(maxsize=4096)
def _roots(given: model.Certificate) -> str:
    roots = filter(_certificates.is_root, _certificates.read(given.ca))
    return _certificates.key_digest(roots)


def _nickname(given: model.Certificate) -> str:
    """NSS gives all certificates with one subject the same nickname."""
    subject = _certificates.read(given.chain)[0].subject
    return _certificates.digest(subject.public_bytes())


def _issuer_name(given: model.Certificate) -> str:
    """Name the CA, unless it is a root and so needs no name."""
    lower = _certificates.intermediates(_certificates.trusted(given.ca))
    names = (part.rfc4514_string() for ca in lower[:1] for part in ca.subject)
    return ", ".join(names)


def _is_rsa(certificate: x509.Certificate) -> bool:
    return isinstance(certificate.public_key(), rsa.RSAPublicKey)
