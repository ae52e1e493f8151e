"""One IKE SA for connections that differ only in its timers.

DPD and the lifetime are not a reason for a second IKE SA, which many gateways
refuse. Nothing here has effects.
"""

import collections
from collections.abc import Collection
from collections.abc import Sequence
import dataclasses
import hashlib
import json

from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import initiator
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

Rendered = strongswan_config.Rendered
IkeSas = Sequence[strongswan_sas.IkeSa]

_LIFETIME = ("rekey_time", "over_time", "rand_time")
_DPD = ("dpd_delay", "dpd_timeout")
# An IKE SA with former timers gives way after these seconds at the latest,
# since the peer may refuse its successor while it lasts.
OVERLAP = 3.0


def share(wanted: Sequence[Rendered]) -> list[Rendered]:
    """Give the connections of each IKE SA the shortest of their timers."""
    groups = collections.defaultdict(list)
    for each in wanted:
        rest = {k: v for k, v in each.ike.items() if k not in _LIFETIME + _DPD}
        groups[each.key_name, json.dumps(rest)].append(each)
    shared = {
        (each.connection.id, each.key_name): each
        for group in groups.values()
        for each in _with_common_timers(group)
    }
    return [shared[each.connection.id, each.key_name] for each in wanted]


def _with_common_timers(group: list[Rendered]) -> list[Rendered]:
    if len({each.ike_name for each in group}) == 1:
        return group
    sections = [each.ike for each in group]
    probing = [each for each in sections if each["dpd_delay"]] or sections
    ike = {
        **min(sections, key=lambda each: [each[name] for name in _LIFETIME]),
        **{name: min(each[name] for each in probing) for name in _DPD},
    }
    # The key's name is salted, so this digest gives nothing away.
    digest = hashlib.sha256(json.dumps([group[0].key_name, ike]).encode())
    name = next(
        (each.ike_name for each in group if each.ike == ike),
        f"ike_{digest.hexdigest()[:12]}",
    )
    shared = [
        dataclasses.replace(
            each, ike_name=name, ike=ike, own_ike_name=each.ike_name
        )
        for each in group
    ]
    # What is too large for one conn may still fit into several.
    return group if strongswan_config.combine(shared, ()).refused else shared


class Succession:
    """Replaces the IKE SAs whose connections now share other timers.

    The initiators set up the successor, as they do not count these SAs.
    """

    def __init__(self) -> None:
        self._since: dict[str, float] = {}
        # The unique ids of the SAs that an earlier release has set up for
        # single connections. They stay until a new connection needs an SA.
        self.spared: set[str] = set()
        # The ids of the connections that need a successor.
        self.waiting: set[str] = set()
        # The names of the children that were wanted when the agent started.
        self._first: set[str] | None = None

    def step(
        self,
        rendered: Sequence[Rendered],
        sas: IkeSas,
        outdated: Collection[str],
        now: float,
    ) -> initiator.Step:
        """`outdated` has the IKE SAs that have had a child which is gone."""
        earlier, self._since, self.spared = self._since, {}, set()
        names = {each.ike_name for each in rendered}
        abandon, waits, self.waiting = [], [], set()
        if self._first is None:
            self._first = {name for r in rendered for name in r.children}
        for sa in (each for each in sas if each.name not in names):
            group = _group_of(sa, rendered)
            since = earlier.get(sa.unique_id)
            if (
                since is None
                and sa.unique_id not in outdated
                and any(each.own_ike_name == sa.name for each in group)
                and not any(
                    each.shortfall(sas).absent
                    for each in group
                    if self._first.isdisjoint(each.children)
                )
            ):
                self.spared.add(sa.unique_id)
                continue
            since = self._since[sa.unique_id] = since or now
            if now >= since + OVERLAP or _is_replaced(group, sas):
                abandon.append(sa.unique_id)
            else:
                waits.append(since + OVERLAP - now)
                self.waiting.update(each.connection.id for each in group)
        return initiator.Step(tuple(abandon), (), min(waits, default=None))

    def as_seen_by(self, rendered: Rendered, sas: IkeSas) -> IkeSas:
        """Let the connection's initiator take a spared SA for its own."""
        return [
            dataclasses.replace(sa, name=rendered.ike_name)
            if sa.unique_id in self.spared and sa.name == rendered.own_ike_name
            else sa
            for sa in sas
        ]


def _group_of(
    sa: strongswan_sas.IkeSa, rendered: Sequence[Rendered]
) -> list[Rendered]:
    ids = {strongswan_config.connection_id(c.name) for c in sa.children}
    names = {each.ike_name for each in rendered if each.connection.id in ids}
    return [each for each in rendered if each.ike_name in names]


def _is_replaced(group: Sequence[Rendered], sas: IkeSas) -> bool:
    return all(each.gaps(sas) == each.shortfall(sas).absent for each in group)
