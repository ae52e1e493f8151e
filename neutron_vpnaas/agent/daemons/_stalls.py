"""Faults that pluto does not mend by itself. Nothing here has effects.

Loading a connection again mends both.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Sequence
import dataclasses
import math

from neutron_vpnaas import model
from neutron_vpnaas.model.reasons import Cause

# A spare tunnel gets this help at most once in so many seconds.
INTERVAL = 30.0


@dataclasses.dataclass(frozen=True)
class Step:
    """Each member holds connection ids."""

    end: frozenset[str]
    # These are to be initiated at once.
    hurry: frozenset[str]


class Stalls:
    """Finds the connections of one router that must be loaded again."""

    def __init__(self) -> None:
        self._helped_at: dict[str, float] = {}
        self._were_up: set[str] = set()

    def step(
        self,
        connections: Sequence[model.SiteConnection],
        up: Collection[str],
        cause_of: Callable[[str], Cause | None],
        now: float,
    ) -> Step:
        down = [each for each in connections if each.id not in up]
        self._helped_at = {
            each.id: self._helped_at.get(each.id, -math.inf)
            for each in down
            if cause_of(each.id) is Cause.SAME_SUBNETS
        }
        # pluto goes on sending to the old port of a peer behind NAT.
        end = {
            each.id
            for each in connections
            if each.id in up and cause_of(each.id) is Cause.NEW_PORT
        }
        # The cause may still be there when the peer has called again.
        end &= self._were_up
        self._were_up = set(up) - end
        hurry = set()
        for spare in down:
            if now < self._helped_at.get(spare.id, math.inf) + INTERVAL:
                continue
            # A connection that has lost its SA keeps its subnets to itself.
            pairs = set(spare.pairs)
            if holders := {
                each.id
                for each in down
                if each.id not in self._helped_at
                and not pairs.isdisjoint(each.pairs)
            }:
                self._helped_at[spare.id] = now
                end |= holders
                hurry.add(spare.id)
        return Step(frozenset(end), frozenset(hurry))
