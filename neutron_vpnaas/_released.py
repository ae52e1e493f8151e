"""Thin adapters that give today's code the shapes of earlier releases.

Only `_moved` leads here. Nothing in the package may use them.
"""

from collections.abc import Callable
from typing import Any

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import fetcher
from neutron_vpnaas.agent.loop import reconciler
from neutron_vpnaas.agent.ovn import heartbeat
from neutron_vpnaas.agent.status import reporter
from neutron_vpnaas.agent.status import tracker


class Fetcher(fetcher.Fetcher):
    def __init__(
        self,
        server: protocols.Server,
        book: tracker.StatusTracker,
        listeners: fetcher.Listeners,
        resync_interval: float,
    ) -> None:
        super().__init__(server, book, listeners, resync_interval)


class Reporter(reporter.Reporter):
    def __init__(
        self, server: protocols.Server, book: tracker.StatusTracker
    ) -> None:
        super().__init__(server, book)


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


class Heartbeat(heartbeat.ChassisHeartbeat):
    def __init__(
        self,
        southbound: Any,
        chassis: str,
        on_registered: Callable[[], None],
        handicap: Callable[[], str | None],
    ) -> None:
        super().__init__(southbound, chassis, on_registered, handicap)
