"""When the routers of a host get their routine passes.

Routers that are checked together share a report of their traffic. A host with
many routers spreads them over the period in groups, so that it has no burst.
"""

import random
import zlib

ROUTERS_IN_A_GROUP = 50


class Beats:
    def __init__(self) -> None:
        # This keeps hosts that have started together out of step.
        self._phase = random.random()

    def seconds_until_next(
        self, router_id: str, routers: int, period: float, now: float
    ) -> float:
        """Give more than nothing, and at most the period."""
        groups = 1 + routers // ROUTERS_IN_A_GROUP
        group = zlib.crc32(router_id.encode()) % groups
        return (
            period - (now + period * (self._phase + group / groups)) % period
        )
