"""Adapters that give the steps of a pass the shapes of earlier releases."""

from typing import Any

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.status import tracker


class Reconciler(reconciler.Reconciler):
    def __init__(
        self,
        desired: Any,
        site: Any,
        daemon: protocols.Daemon,
        book: tracker.StatusTracker,
        poll_interval: float,
    ) -> None:
        super().__init__(desired, site, daemon, book, poll_interval)
