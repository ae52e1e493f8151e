"""The daemon of a compute node, which has no gateway and so no tunnel."""

from collections.abc import Sequence

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols


class NoDaemon:
    """It lets the extension run on a host with no IKE daemon installed."""

    capabilities: frozenset[str] = frozenset()

    def start(self, wake: protocols.Wake) -> None:
        """There is nothing to watch."""

    def is_usable(self) -> bool:
        return False

    def apply(
        self,
        router_id: str,
        placement: protocols.Placement,
        connections: Sequence[model.SiteConnection],
    ) -> protocols.Outcome:
        raise protocols.Failure("this agent_mode runs no tunnel")

    def observe(self, router_id: str) -> frozenset[str]:
        return frozenset()

    def inspect(
        self, router_id: str, connection: model.SiteConnection
    ) -> model.Inspection:
        return model.Inspection()

    def reset(self, router_id: str, connection_id: str) -> None:
        """There is no SA to end."""

    def stop(self, router_id: str) -> None:
        """There is no process to stop."""

    def existing(self) -> set[str]:
        return set()
