"""Whether an agent could run a router's VPN."""

from collections.abc import Sequence

from oslo_config import cfg
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _agent_hosts
from neutron_vpnaas.db import _placement
from neutron_vpnaas.db import hosting
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.ovn.hosts import liveness


class Eligibility:
    """Judges agents within one transaction, counting the routers it plans."""

    def __init__(
        self, session: Session, may_be_disabled: bool = False
    ) -> None:
        """An operator who names an agent may also choose a disabled one."""
        self._session = session
        self._ports = _placement.port_counts(session)
        self._disabled = (
            set() if may_be_disabled else _placement.disabled_agents(session)
        )
        self._uplinks: dict[str, _placement.Uplink] = {}

    def obstacles(
        self, router: neutron_facts.Router, agents: Sequence[liveness.Agent]
    ) -> dict[str, str]:
        """By agent id, say why each of the unfit agents is so."""
        uplink = self._uplinks[router.id] = _placement.uplink(
            self._session, router.id, router.external_network_id
        )
        able = {a.id for a in _capable(self._session, router.id, agents)}
        limit = cfg.CONF.vpnaas.max_routers_per_external_network
        found = {}
        for agent in agents:
            wanted = uplink.physical_networks
            if wanted and wanted.isdisjoint(agent.physical_networks):
                found[agent.id] = (
                    "its chassis does not reach the external network; "
                    f"ovn-bridge-mappings lacks {' or '.join(sorted(wanted))}"
                )
            elif agent.id not in able:
                found[agent.id] = (
                    "that agent cannot run all of the router's connections"
                )
            elif 0 < limit <= self._ports[agent.id, uplink.network_id]:
                found[agent.id] = (
                    f"it has {limit} routers on that external network, the "
                    "limit of [vpnaas] max_routers_per_external_network"
                )
            elif agent.id in self._disabled:
                found[agent.id] = "it is disabled for new routers"
        return found

    def note_choice(self, router_id: str, agent_id: str) -> None:
        self._ports[agent_id, self._uplinks[router_id].network_id] += 1


def _capable(
    session: Session, router_id: str, agents: Sequence[liveness.Agent]
) -> Sequence[liveness.Agent]:
    """Keep the agents that can run all of the router's connections."""
    if not (needed := hosting.required_capabilities(session, router_id)):
        return agents
    offers = _agent_hosts.capabilities(session, {each.host for each in agents})
    return [each for each in agents if needed <= offers[each.host]]
