"""What a router's leak filter must hold, and when to read it back.

Nothing here has effects.
"""

import collections
from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import ipaddress
import time

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.agent import flows
from neutron_vpnaas.agent import protocols

# At a gateway, lost rules leak only while a tunnel is down. They are then read
# back this often, in addition to the reconciler's recheck of every step.
RECHECK_WHILE_DOWN = 45.0
# When a tunnel goes down, the rules are read back at once, unless that was
# done within this many seconds.
FRESH_FOR = 5.0

# The module privileged.leak_filter describes these rows.
NestedRow = tuple[str, str, int, list[str] | str | None]
Owners = Sequence[model.SiteConnection]


@dataclasses.dataclass(frozen=True)
class Rules:
    flows: Sequence[flows.Flow]
    nested: Sequence[NestedRow]


@dataclasses.dataclass(frozen=True)
class _Nested:
    """A pair that the SA of a wider connection would also match."""

    pair: model.Pair
    # The enabled, readable connections that have the pair.
    owners: Owners
    # The connections that have a wider peer CIDR for the same local subnet.
    rivals: Owners
    # The shortest prefix that a route of the owners' SA can have, since charon
    # merges a peer CIDR into a wider one of the same connection.
    shortest_route: int


class LeakFilter:
    """Works out one router's rules.

    With `blocks_disabled`, as on OVN, a disabled connection keeps its packets
    from the SAs of wider ones.
    """

    def __init__(
        self,
        userspace_esp: bool,
        blocks_disabled: bool,
        observe: protocols.Observe,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._userspace_esp = userspace_esp
        self._blocks_disabled = blocks_disabled
        self._observe = observe
        self._clock = clock
        self._input: tuple[model.Router, int] | None = None
        self._flows: Sequence[flows.Flow] = ()
        self._nested: Sequence[_Nested] = ()
        self._routed: list[NestedRow] = []
        # What a change has removed stays in the filter until its SAs have
        # ended, since they would take packets that are no longer theirs.
        self._former_flows: Sequence[flows.Flow] = ()
        self._formerly_nested: Sequence[_Nested] = ()
        self._formerly_routed: Sequence[NestedRow] = ()
        self._outcome: protocols.Outcome | None = None
        self._down: set[str] = set()
        self._checked_at = self._check_due = float("-inf")

    def rules(
        self, router: model.Router, gateway_mtu: int, has_daemon: bool = True
    ) -> Rules:
        if self._input != (router, gateway_mtu):
            now_flows = flows.of(router, gateway_mtu)
            now_nested = list(_nested(router, self._blocks_disabled))
            claimed = {flow[:2] for flow in now_flows}
            nested = {each.pair for each in now_nested}
            self._former_flows = [
                flow
                for flow in (*self._former_flows, *self._flows)
                if flow[:2] not in claimed
            ]
            self._formerly_nested = [
                each
                for each in (*self._formerly_nested, *self._nested)
                if each.pair not in nested
            ]
            self._formerly_routed = [
                row
                for row in (*self._formerly_routed, *self._routed)
                if row[:2] not in claimed
            ]
            self._flows, self._nested = now_flows, now_nested
            self._routed = list(_routed_rows(router))
        # The very same object is compared more quickly than an equal one.
        self._input = router, gateway_mtu
        if not has_daemon:
            self._forget_former()
        revoked: list[NestedRow] = [
            (str(local), str(peer), peer.prefixlen, constants.REVOKED)
            for local, peer in router.revoked
        ]
        return Rules(
            [*self._flows, *self._former_flows],
            [
                *self._nested_rows(router.id),
                *revoked,
                *self._routed,
                *self._formerly_routed,
            ],
        )

    def follow(self, router: model.Router, outcome: protocols.Outcome) -> None:
        """Learn which pairs have an SA."""
        if not outcome.may_have_old_sas:
            self._forget_former()
        elif self._outcome and not outcome.gaps:
            # A failed pass lists no missing pairs, so the last list is kept.
            outcome = dataclasses.replace(
                outcome,
                gaps=self._outcome.gaps,
                narrowed=self._outcome.narrowed,
            )
        down = {each.id for each in router.withheld if each.enabled} | {
            each.id
            for each in router.per_tunnel
            if each.id not in outcome.up or outcome.gaps.get(each.id)
        }
        if down:
            wait = RECHECK_WHILE_DOWN if down <= self._down else FRESH_FOR
            self._check_due = min(self._check_due, self._checked_at + wait)
        self._outcome, self._down = outcome, down

    def is_check_due(self) -> bool:
        """Say whether a tunnel that is down calls for reading the rules."""
        return self._clock() >= self._check_due

    def note_check(self) -> None:
        """Note that the rules are being compared with the kernel's."""
        self._checked_at = self._clock()
        self._check_due = float("inf")

    def _forget_former(self) -> None:
        self._former_flows = self._formerly_nested = self._formerly_routed = ()

    def _nested_rows(self, router_id: str) -> list[NestedRow]:
        if not (nested := [*self._nested, *self._formerly_nested]):
            return []
        if self._outcome is None:
            # After the agent restarts, ask the daemon which tunnels are up, so
            # that the first rules neither block those nor admit the others.
            self._outcome = protocols.Outcome(self._observe(router_id))
        up = self._outcome.up
        gaps = {id_: set(pairs) for id_, pairs in self._outcome.gaps.items()}

        # With kernel ESP, what a narrowed SA leaves out would take the wider
        # SA, and that leads to another site if the peers are dynamic.
        narrowed = () if self._userspace_esp else self._outcome.narrowed

        def has_sa(each: _Nested) -> bool:
            return any(
                owner.id in up
                and each.pair not in gaps.get(owner.id, ())
                and not (owner.id in narrowed and owner.tunnel.peer.is_dynamic)
                for owner in each.owners
            )

        rows: list[NestedRow] = []
        for each in nested:
            peers = [] if self._userspace_esp else _peers_to_admit(each)
            is_open = each.owners and (peers or has_sa(each))
            local, peer = map(str, each.pair)
            rows.append(
                (local, peer, each.shortest_route, peers if is_open else None)
            )
        return rows


def _routed_rows(router: model.Router) -> Iterator[NestedRow]:
    for connection in router.enabled_connections:
        for local, peer in connection.pairs if connection.routing else ():
            yield str(local), str(peer), 0, constants.ROUTED


def _nested(router: model.Router, with_disabled: bool) -> Iterator[_Nested]:
    for local, claims in _claims(router, with_disabled).items():
        lengths = sorted({peer.prefixlen for peer in claims}, reverse=True)
        for peer, owners in claims.items():
            own_ids, shortest = {each.id for each in owners}, peer.prefixlen
            rivals: list[model.SiteConnection] = []
            for length in lengths:
                if length >= peer.prefixlen:
                    continue
                wider = claims.get(peer.supernet(new_prefix=length), ())
                rivals += [each for each in wider if each.id not in own_ids]
                if wider and not rivals:
                    shortest = length
            # Routing rules keep a route-based pair from every wider one.
            if rivals and not any(each.routing for each in owners):
                yield _Nested((local, peer), owners, rivals, shortest)


def _claims(
    router: model.Router, with_disabled: bool
) -> Mapping[model.Network, Mapping[model.Network, Owners]]:
    """Give the connections that can run, by local subnet and peer CIDR."""
    claims: dict[
        model.Network, dict[model.Network, list[model.SiteConnection]]
    ]
    claims = collections.defaultdict(lambda: collections.defaultdict(list))
    for service in router.services:
        for connection in service.connections:
            if connection.enabled or with_disabled:
                for local in connection.traffic.local:
                    for peer in connection.traffic.peer:
                        owners = claims[local][peer]
                        owners += [connection] * connection.enabled
    for withheld in router.withheld:
        if withheld.enabled or with_disabled:
            for local, peer in withheld.pairs:
                claims[local].setdefault(peer, [])
    return claims


def _peers_to_admit(nested: _Nested) -> list[str]:
    """Give the owners' peers, if netfilter can tell them from the rivals'."""
    version = nested.pair[0].version
    owners, rivals = (
        {
            _as_matched(tunnel.peer.address, version)
            for each in connections
            for tunnel in each.tunnels
        }
        for connections in (nested.owners, nested.rivals)
    )
    is_dynamic = any(c.tunnel.peer.is_dynamic for c in nested.owners)
    return [] if is_dynamic or owners & rivals else sorted(owners)


def _as_matched(address: model.Address, ip_version: int) -> str:
    """Give an SA's address as iptables reads it for this IP version."""
    if address.version == ip_version:
        return str(address)
    if ip_version == 4:
        return str(ipaddress.IPv4Address(address.packed[:4]))
    return str(ipaddress.IPv6Network((address.packed + bytes(12), 32)))
