"""Makes a running charon hold the wanted private keys, CAs and CRLs."""

from collections.abc import Sequence
import pathlib

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _certificates
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.ike import limits

Connections = Sequence[model.SiteConnection]
# VICI's word for the type, and the data.
_Item = tuple[str, bytes]


def refusal(connection: model.SiteConnection) -> str | None:
    reason, given = _certificates.refusal(connection), connection.certificate
    if reason or not given:
        return reason
    crls = map(_certificates.der, _certificates.read_crls(given.crl))
    most = limits.MAX_CRL_BYTES
    if any(len(each) > most for each in crls):
        return f"strongSwan takes no CRL of more than {most} bytes"
    return None


class Credentials:
    """Tracks which private keys, CAs and CRLs one router's charon holds."""

    def __init__(self, folder: pathlib.Path) -> None:
        # It has the digests of all that charon may hold, for the next agent.
        self._file = statedir.JsonFile(folder / "credentials.json")
        state = self._file.read(if_damaged={"held": ["anything"]})
        self._held: set[str] = set(state.get("held", ()))
        self._loaded: set[_Item] = set()
        self._sources: set[model.Certificate] | None = None
        # Why charon has refused an item of each.
        self._refused: dict[model.Certificate, str] = {}

    def daemon_starts(self) -> None:
        self._held, self._loaded, self._sources = set(), set(), None

    def differ(self, connections: Connections) -> bool:
        sources = _sources(connections)
        return bool(sources or self._held) and sources != self._sources

    def clear_stale(
        self, session: charon.Charon, connections: Connections
    ) -> bool:
        """Clear all credentials if charon holds one that is not wanted.

        Say whether that was done, as it drops the shared keys too. charon has
        no command that unloads one CA or one CRL.
        """
        wanted = {i for each in _sources(connections) for i in _items(each)}
        if self._held <= _digests(wanted):
            return False
        self._loaded, self._sources = set(), None
        session.clear_credentials()
        self._held = set()
        return True

    def load(self, session: charon.Charon, connections: Connections) -> None:
        items = {each: _items(each) for each in _sources(connections)}
        self._held |= _digests({i for own in items.values() for i in own})
        self._file.save({"held": sorted(self._held)})
        self._refused = {}
        for source, own in items.items():
            try:
                for item in (each for each in own if each not in self._loaded):
                    session.load_credential(*item)
                    self._loaded.add(item)
            except charon.Refused as refusal:
                self._refused[source] = f"charon said: {refusal}"
        # The cache would go on answering from the former CRL.
        session.flush_certificates()
        self._sources = set(items)

    def refused(self, connections: Connections) -> dict[str, str]:
        return {
            each.id: self._refused[each.certificate]
            for each in connections
            if each.certificate in self._refused
        }


def _sources(connections: Connections) -> set[model.Certificate]:
    return {each.certificate for each in connections if each.certificate}


def _items(given: model.Certificate) -> list[_Item]:
    """Put the key last, so that nobody gets in before the CRL is there."""
    # charon sends our intermediate CAs only if they lead to a root that the
    # peer has asked for. A conn's cacerts keep that root from being trusted.
    own = _certificates.read(given.chain)[1:]
    crls = _certificates.read_crls(given.crl)
    cas = [*_certificates.read(given.ca), *own]
    return [
        *(("X509_CRL", _certificates.der(each)) for each in crls),
        *(("X509", _certificates.der(each)) for each in cas),
        *([("KEY", given.private_key.encode())] if given.private_key else ()),
    ]


def _digests(items: set[_Item]) -> set[str]:
    return {_certificates.digest(data) for _, data in items}
