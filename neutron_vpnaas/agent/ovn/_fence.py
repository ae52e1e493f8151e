"""Keeping this host off the external network while others may replace it."""

from collections.abc import Callable
import logging

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.loop import fetcher

LOG = logging.getLogger(__name__)

# While the fence opens, it looks at the fetcher at this interval.
OPENING_POLL = 0.2


class Fence:
    """One thread closes and opens it. Any thread may ask about it."""

    def __init__(
        self,
        desired: fetcher.Fetcher,
        wake: protocols.Wake,
        disconnect: Callable[[], None],
    ) -> None:
        """`disconnect` takes all gateway links down."""
        self._desired = desired
        self._wake = wake
        self._disconnect = disconnect
        self.is_closed = self._is_disconnected = False
        # The routers that stay fenced until a fetch has placed them here.
        self._held: set[str] = set()

    def holds(self, router_id: str) -> bool:
        return self.is_closed or router_id in self._held

    def close(self) -> None:
        if not self.is_closed:
            LOG.error(
                "This host has lost its BFD sessions, so its VPNs may "
                "fail over. It stops using their public addresses. Check its "
                "tunnel network"
            )
        self.is_closed = True
        if not self._is_disconnected:
            try:
                self._disconnect()
            finally:
                for router_id in self._desired.router_ids():
                    self._wake(router_id)
            self._is_disconnected = True

    def open(self) -> bool:
        """Release the routers that were fetched. Say whether that was all."""
        if self.is_closed:
            LOG.info("This host is in reach again, and fetches its VPNs")
            self._held |= self._desired.router_ids()
            self._desired.refresh_all()
            self.is_closed = self._is_disconnected = False
        for router_id in list(self._held):
            if self._desired.wait_until_fresh(router_id, 0):
                self._held.discard(router_id)
                self._wake(router_id)
        return not self._held
