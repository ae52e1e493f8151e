"""Keeps one charon's secrets and certificates in step with its conns."""

from collections.abc import Sequence
import dataclasses
import logging
import pathlib
import time
from typing import cast

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import _credentials
from neutron_vpnaas.agent.daemons.strongswan.vici import _loader
from neutron_vpnaas.agent.daemons.strongswan.vici import _peer_certificates
from neutron_vpnaas.agent.daemons.strongswan.vici import _record
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

LOG = logging.getLogger(__name__)

Wanted = Sequence[strongswan_config.Rendered]


class Authentication:
    """Loads one router's credentials, and finds the peers to distrust."""

    def __init__(
        self,
        folder: pathlib.Path,
        record: _record.Record,
        events: ike_events.EventLog,
    ) -> None:
        self._record, self._events = record, events
        self._credentials = _credentials.Credentials(folder)
        self._peers = _peer_certificates.PeerCertificates(folder)
        # Whether this agent has started the daemon, with all of its plugins.
        self._is_ours = False

    def daemon_starts(self) -> None:
        self._is_ours = True
        self._credentials.daemon_starts()
        self._peers.daemon_starts()

    def can_take(
        self, session: charon.Charon, given: Sequence[model.SiteConnection]
    ) -> bool:
        """An earlier release, or an earlier strongSwan, had fewer plugins."""
        if self._is_ours:
            return True
        signs = any(each.certificate for each in given)
        if signs and not session.reads_certificates():
            return False
        has_kem = any(each.ike.additional_key_exchange for each in given)
        return not has_kem or session.has_ml_kem()

    def without_edited(
        self, wanted: Wanted, changes: _backend.Changes
    ) -> _backend.Changes:
        """Leave out of `incomplete` the connections that have been edited.

        A connection whose secrets are lost keeps its SAs only while its ends,
        its subnets and its CA stay the same.
        """
        earlier = self._record.access
        self._record.access = {
            each.connection.id: each.access
            for each in (*wanted, *cast(Wanted, changes.unloaded))
        }
        spared = []
        for each in changes.incomplete:
            access = strongswan_config.access(each)
            self._record.access[each.id] = earlier.get(each.id, access)
            if self._record.access[each.id] == access:
                spared.append(each)
        return dataclasses.replace(changes, incomplete=spared)

    def load(
        self,
        session: charon.Charon,
        loader: _loader.Loader,
        wanted: Wanted,
        changes: _backend.Changes,
    ) -> strongswan_config.Plan:
        """Have the loader do its work, and add what certificates need."""
        credentials = self._credentials
        given = [*(each.connection for each in wanted), *changes.incomplete]
        spared = loader.conns_of({each.id for each in changes.incomplete})
        for name in spared & self._record.conns.keys():
            _, key_name = self._record.conns[name]
            spared |= {key_name, strongswan_config.ppk_name(key_name)}
        if has_news := credentials.differ(given):
            self._peers.empty_cache(session, given, time.time())
            # Clearing would drop the keys that only the daemon still has.
            if not spared and credentials.clear_stale(session, given):
                loader.keys_are_gone(session)
        plan = loader.load(session, wanted, changes.load, spared)
        if has_news:
            credentials.load(session, given)
        return plan.refusing(credentials.refused(given))

    def with_distrusted(
        self,
        session: charon.Charon,
        changes: _backend.Changes,
        loaded: Wanted,
        sas: Sequence[strongswan_sas.IkeSa],
    ) -> _backend.Changes:
        """Also reset each connection whose peer has a bad certificate now."""
        given = [*(each.connection for each in loaded), *changes.incomplete]
        own = _peer_certificates.ike_sas(given, loaded, sas)
        ending = self._peers.step(session, given, own, time.time())
        for id_, cause in ending.items():
            LOG.info("Connection %s: its peer must authenticate again", id_)
            if cause:
                self._events.note_cause(id_, cause)
        return dataclasses.replace(changes, reset=changes.reset.union(ending))

    def sas_have_ended(self) -> None:
        self._peers.save()
