"""Decides when to give up on a silent IKEv2 peer.

charon applies dpd_timeout to IKEv1 alone. With IKEv2 it waits equally long for
every peer, so the agent enforces shorter timeouts.
"""

from collections.abc import Sequence

from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import initiator
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

# The sum of the retransmission delays in charon.conf.j2.
CHARON_PATIENCE = 109
# Time for the first two retransmissions.
LEAST_PATIENCE = 3
# Look this often in a timeout, to tell one long probe from several short ones.
_LOOKS = 7


class Probes:
    def __init__(self) -> None:
        self._waiting_since: dict[str, float] = {}

    def step(
        self,
        rendered: Sequence[strongswan_config.Rendered],
        sas: Sequence[strongswan_sas.IkeSa],
        now: float,
    ) -> initiator.Step:
        settings = {
            name: each.ike
            for each in rendered
            for name in (each.ike_name, each.own_ike_name)
            if each.connection.ike.version == 2 and each.ike["dpd_delay"]
        }
        earlier, self._waiting_since = self._waiting_since, {}
        dead = []
        waits: list[float] = []
        for sa in sas:
            if not (sa.established and (ike := settings.get(sa.name))):
                continue
            interval, timeout = ike["dpd_delay"], ike["dpd_timeout"]
            if timeout >= CHARON_PATIENCE:
                continue
            if not sa.probing:
                waits.append(interval)
                continue
            patience = max(timeout - interval, LEAST_PATIENCE)
            since = earlier.get(sa.unique_id, now)
            self._waiting_since[sa.unique_id] = since
            if now - since >= patience:
                dead.append(sa.unique_id)
            waits.append(patience / _LOOKS)
        return initiator.Step(
            abandon=tuple(dead), look_again=min(waits, default=None)
        )
