"""Listing a charon's SAs, without reading a thousand children each time."""

from collections.abc import Callable
import dataclasses
import time

from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import charon

# Up to this many child SAs are cheap enough to list in every pass.
FEW_CHILDREN = 100


class Listing:
    """Lists the SAs of one router's charon.

    Many idle children are listed after an event, and otherwise only every
    `relist_after` seconds, which is how late their first traffic can show.
    """

    def __init__(
        self, relist_after: float, clock: Callable[[], float] = time.monotonic
    ) -> None:
        self._relist_after, self._clock = relist_after, clock
        # How often it has given remembered children, with their old counters.
        self.reuses = 0
        self._token: object = None
        self._valid_until = float("-inf")
        # By the unique id of their IKE SA.
        self._children: dict[str, tuple[strongswan_sas.ChildSa, ...]] = {}

    def sas(
        self, session: charon.Charon, token: object
    ) -> list[strongswan_sas.IkeSa]:
        """`token` must change whenever charon raises an event about an SA."""
        if token == self._token and self._clock() < self._valid_until:
            sas = session.sas_without_children()
            if {sa.unique_id for sa in sas} == self._children.keys():
                self.reuses += 1
                return [
                    dataclasses.replace(
                        sa, children=self._children[sa.unique_id]
                    )
                    for sa in sas
                ]
        sas = session.sas()
        children = [child for sa in sas for child in sa.children]
        # While traffic flows, the counters are needed in every pass.
        earlier = [c for each in self._children.values() for c in each]
        is_idle = _traffic(children) == _traffic(earlier) or not earlier
        self._token, self._valid_until = token, float("-inf")
        self._children = {sa.unique_id: sa.children for sa in sas}
        # A child that is being set up or closed can change with no event.
        is_steady = is_idle and all(each.carrying for each in children)
        if len(children) > FEW_CHILDREN and is_steady:
            self._valid_until = self._clock() + self._relist_after
        return sas


def _traffic(children: list[strongswan_sas.ChildSa]) -> int:
    counters = filter(None, (each.traffic for each in children))
    return sum(each.packets_in + each.packets_out for each in counters)
