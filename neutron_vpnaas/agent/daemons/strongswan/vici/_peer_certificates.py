"""Finding the peers whose certificates would no longer let them in.

charon checks a certificate only when an IKE SA is authenticated, and does not
say which one an SA has. But its cache has those that it has lately verified,
so we note them there whenever an IKE SA is new.
"""

from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set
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


class PeerCertificates:
    """Serves one router."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._file = statedir.JsonFile(folder / "peers.json")
        # By connection id: its IKE SAs, the chains that they may have shown,
        # and a digest of the CA and the CRL.
        self._known: dict[str, Any] = self._file.read()
        # By connection id, what the cache had before it was flushed.
        self._rescued: dict[str, set[str]] = {}

    def daemon_starts(self) -> None:
        self._known = {}

    def rescue(
        self,
        session: charon.Charon,
        connections: Sequence[model.SiteConnection],
    ) -> None:
        """Call it before a flush, as a peer may have only just come in."""
        self._rescued = {
            each.id: _cached(session, each)
            for each in connections
            if each.certificate
        }

    def step(
        self,
        session: charon.Charon,
        connections: Sequence[model.SiteConnection],
        sas: Mapping[str, Set[str]],
        now: float,
    ) -> dict[str, Cause | None]:
        """Name those whose SAs must end, each with the cause if it is known.

        `sas` has the unique ids of each connection's established IKE SAs.
        """
        earlier, self._known, ending = self._known, {}, {}
        for each in connections:
            if not ((given := each.certificate) and sas.get(each.id)):
                continue
            trust = _certificates.digest(f"{given.ca}{given.crl}".encode())
            known = earlier.get(each.id, {})
            chains = set(known.get("chains", ()))
            if not sas[each.id] <= set(known.get("sas", ())):
                chains |= self._shown(session, each, given, bool(chains), now)
            faults = {_certificates.peer_fault(c, given, now) for c in chains}
            # A peer that has renewed its certificate outlives the old one.
            if None in faults:
                faults -= {None, Cause.PEER_EXPIRED}
            if faults or (not chains and known.get("trust", trust) != trust):
                ending[each.id] = min(faults, key=str, default=None)
            else:
                self._known[each.id] = {
                    "sas": sorted(sas[each.id]),
                    "chains": sorted(chains),
                    "trust": trust,
                }
        self._rescued = {}
        return ending

    def save(self) -> None:
        """Call it once the SAs have been ended."""
        self._file.save(self._known)

    def _shown(
        self,
        session: charon.Charon,
        connection: model.SiteConnection,
        given: model.Certificate,
        has_chains: bool,
        now: float,
    ) -> set[str]:
        """Leave out the chains that charon must have refused."""
        cached = _cached(session, connection)
        good = {
            c for c in cached if not _certificates.peer_fault(c, given, now)
        }
        rescued = self._rescued.get(connection.id, set())
        return rescued | (good if good or has_chains else cached)


def ike_sas(
    connections: Sequence[model.SiteConnection],
    rendered: Sequence[strongswan_config.Rendered],
    sas: Sequence[strongswan_sas.IkeSa],
) -> dict[str, set[str]]:
    """Give by connection id the unique ids of its established IKE SAs."""
    conns = {each.connection.id: each.ike_name for each in rendered}
    return {
        each.id: {
            sa.unique_id
            for sa in sas
            if sa.established
            if sa.name == conns.get(each.id)
            or any(c.name.startswith(f"{each.id}_") for c in sa.children)
        }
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
