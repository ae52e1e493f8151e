"""Finding the peers whose certificates would no longer let them in.

charon checks a certificate only when an IKE SA is authenticated, and does not
say which one an SA has. But its cache has those that it has lately verified,
so we note them there whenever an IKE SA is new.
"""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import pathlib
from typing import Any

from cryptography import x509

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _certificates
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.ike import strongswan as dialect
from neutron_vpnaas.model.reasons import Cause

Connections = Sequence[model.SiteConnection]
IkeSas = Sequence[strongswan_sas.IkeSa]

# A certificate that was in the cache these seconds ago may be a new SA's.
_RECENT = 10.0


class PeerCertificates:
    """Remembers which certificates the peers of one router have shown."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._file = statedir.JsonFile(folder / "peers.json")
        # By connection id and by IKE SA: the chains that the peer may have
        # shown, the SA's children, and a digest of the CA and the CRL.
        self._known: dict[str, dict[str, Any]] = self._file.read()
        # By connection id, when each chain was last found in the cache.
        self._recent: dict[str, dict[str, float]] = {}
        # By connection id, what charon has judged callers by since last time.
        self._judged_by: dict[str, model.Certificate] = {}

    def daemon_starts(self) -> None:
        self._known, self._recent = {}, {}

    def empty_cache(
        self, session: charon.Charon, connections: Connections, now: float
    ) -> None:
        """Note the peers' chains in charon's cache, and then flush it.

        Whatever the cache holds next belongs to a later caller.
        """
        earlier, self._recent = self._recent, {}
        for each in (c for c in connections if c.certificate):
            cached = _cached(session, each)
            if given := self._judged_by.get(each.id):
                # Those that charon has refused belong to no SA.
                good = {c for c in cached if not _fault({c}, given, now)}
                cached = good or cached
            self._recent[each.id] = {
                chain: found_at
                for chain, found_at in earlier.get(each.id, {}).items()
                if now < found_at + _RECENT
            } | dict.fromkeys(cached, now)
        session.flush_certificates()

    def step(
        self,
        session: charon.Charon,
        connections: Connections,
        sas: Mapping[str, IkeSas],
        now: float,
    ) -> dict[str, Cause | None]:
        """Name the connections whose SAs must end, with any known cause."""
        if any(
            sa.unique_id not in self._known.get(id_, ())
            for id_, own in sas.items()
            for sa in own
        ):
            self.empty_cache(session, connections, now)
        self._judged_by = {
            c.id: c.certificate for c in connections if c.certificate
        }
        earlier, self._known = self._known, {}
        ending: dict[str, Cause | None] = {}
        for each in (c for c in connections if sas.get(c.id)):
            given, known = self._judged_by[each.id], {}
            trust = _certificates.digest(f"{given.ca}{given.crl}".encode())
            for sa in sas[each.id]:
                entry = self._entry(each, sa, earlier.get(each.id, {}))
                if cause := _fault(entry["chains"], given, now):
                    ending[each.id] = cause
                elif (
                    not entry["chains"] and entry.get("trust", trust) != trust
                ):
                    ending.setdefault(each.id, None)
                known[sa.unique_id] = entry | {"trust": trust}
            if each.id not in ending:
                self._known[each.id] = known
        return ending

    def save(self) -> None:
        """Call it once the SAs have been ended."""
        self._file.save(self._known)

    def _entry(
        self,
        connection: model.SiteConnection,
        sa: strongswan_sas.IkeSa,
        known: Mapping[str, Any],
    ) -> dict[str, Any]:
        children = [child.unique_id for child in sa.children]
        entry = known.get(sa.unique_id)
        if not entry and connection.ike.version == 2:
            # A rekey shows no certificate, and takes over the children.
            former = (
                e for e in known.values() if {*children} & {*e["children"]}
            )
            entry = next(former, None)
        entry = entry or {
            "chains": sorted(self._recent.get(connection.id, ()))
        }
        return {**entry, "children": children}


def _fault(
    chains: Iterable[str], given: model.Certificate, now: float
) -> Cause | None:
    """Judge an SA whose peer may have shown any of these chains."""
    faults = {_certificates.peer_fault(each, given, now) for each in chains}
    if None in faults:
        faults -= {None, Cause.PEER_EXPIRED}
    return min(faults, key=str, default=None)


def ike_sas(
    connections: Connections,
    rendered: Sequence[strongswan_config.Rendered],
    sas: IkeSas,
) -> dict[str, IkeSas]:
    """Give by id the established IKE SAs of those that have certificates."""
    conns = {each.connection.id: each.ike_name for each in rendered}
    return {
        each.id: [
            sa
            for sa in sas
            if sa.established
            if sa.name == conns.get(each.id)
            or any(c.name.startswith(f"{each.id}_") for c in sa.children)
        ]
        for each in connections
        if each.certificate
    }


def _cached(
    session: charon.Charon, connection: model.SiteConnection
) -> set[str]:
    """Give the chain of each certificate that holds the peer's identity."""

    def find(**filters: str) -> _certificates.Certificates:
        listed = session.certificates(filters)
        return list(map(x509.load_der_x509_certificate, listed))

    leaves = find(subject=dialect.identity(connection.tunnel.peer.identity))
    pool = find(flag="CA") if leaves else ()
    return {
        "".join(map(_certificates.pem, _certificates.chain_of(each, pool)))
        for each in leaves
    }
