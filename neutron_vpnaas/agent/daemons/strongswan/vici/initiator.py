"""Decides which children of a connection to initiate through VICI."""

from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import itertools

from neutron_vpnaas import model
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent.daemons import initiation
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

FIRST_DELAY = 0.5
# charon raises no event when a child is refused, so we have to look.
BUSY_POLL = 2.0
# IKE SAs whose ages differ by at most these seconds were initiated together.
CROSSING = 1
# charon's log may reach us a little after its listing.
LOG_LAG = 0.2
# One attempt asks for at most this many parts of narrowed pairs.
MOST_PIECES = 128


@dataclasses.dataclass(frozen=True)
class Step:
    # Unique ids of IKE SAs that are of no use any more.
    abandon: tuple[str, ...] = ()
    initiate: tuple[str, ...] = ()
    look_again: float | None = None
    # Children for the parts that the peer has narrowed away, by their names.
    pieces: Mapping[str, strongswan_config.Section] = dataclasses.field(
        default_factory=dict
    )


class Initiator:
    """Brings one connection up. An edited connection gets a new initiator."""

    def __init__(
        self,
        rendered: strongswan_config.Rendered,
        now: float,
        jitter: float = 1,
    ) -> None:
        self._rendered = rendered
        self._timer = initiation.Initiator(FIRST_DELAY * jitter, pause=1)
        self._timer.postponed_at = now
        self._crossed_since: float | None = None
        self._offered_wide = False
        self._most_children = 0
        # The children that were missing at the first step, if others were up.
        self._added: set[str] | None = None

    def step(
        self,
        sas: Sequence[strongswan_sas.IkeSa],
        now: float,
        replaced: Collection[str] = (),
    ) -> Step:
        """`replaced` has the IKE SAs that charon itself will soon end."""
        sas = [sa for sa in sas if sa.name == self._rendered.ike_name]
        names = self._rendered.pair_children
        shortfall = self._rendered.shortfall(sas)
        missing = tuple(names[pair] for pair in shortfall.absent)
        if self._added is None:
            self._added = set(missing) if len(missing) < len(names) else set()
        pieces = self._pieces(shortfall.narrowed, sas)
        is_whole = not (missing or pieces)
        is_due = self._timer.is_due(is_whole, now)
        if is_whole:
            self._offered_wide = False
            lasting = [sa for sa in sas if sa.unique_id not in replaced]
            return self._tidy(lasting, now)
        self._crossed_since = None
        if not is_due:
            return Step(look_again=self._timer.due - now)
        if self._rendered.connection.ike.version == 1 and any(
            not sa.ours and sa.age is not None and sa.age <= CROSSING
            for sa in sas
        ):
            # The peer has just initiated, and will ask for children next.
            return Step(look_again=FIRST_DELAY)
        # Each request made while charon is still trying adds one more child.
        initiating = tuple(sa.unique_id for sa in sas if sa.initiating)
        if any(sa.established and sa.creating_child for sa in sas) or (
            initiating
            and now - self._timer.postponed_at < backoff.MAX_INITIATION_DELAY
        ):
            return Step(look_again=BUSY_POLL)
        delay = self._timer.postpone(now)
        return Step(initiating, self._offer(missing, sas), delay, pieces)

    def _pieces(
        self,
        narrowed: Mapping[model.Pair, Sequence[model.Pair]],
        sas: Sequence[strongswan_sas.IkeSa],
    ) -> dict[str, strongswan_config.Section]:
        """Give a child for each part of a pair that the peer has left out.

        If we asked for the whole pair, the peer would narrow it as before.
        """
        if not narrowed:
            self._most_children = 0
            return {}
        children = self._rendered.carrying(sas)
        if len(children) > self._most_children:
            # The peer may have more subnets within what is still missing.
            self._most_children = len(children)
            self._timer.hurry()
        by_port = [child for child in children if child.has_ports]
        pieces = (
            self._rendered.piece(pair, part)
            for pair, parts in narrowed.items()
            for part in parts
            if not any(child.serves(*part) for child in by_port)
        )
        return dict(itertools.islice(pieces, MOST_PIECES))

    def _tidy(self, sas: Sequence[strongswan_sas.IkeSa], now: float) -> Step:
        """End the spare IKE SA that is left when both ends initiate."""
        # A late answer to our request would replace a tunnel that works.
        unanswered = tuple(
            sa.unique_id
            for sa in sas
            if sa.initiating and not sa.answered and sa.creating_child
        )
        # If both ends initiated together, our INITIAL_CONTACT may have made
        # the peer drop its own SA in silence. It has certainly kept ours.
        our_ages = [sa.age for sa in sas if sa.ours and sa.age is not None]
        crossed = tuple(
            sa.unique_id
            for sa in sas
            if not sa.ours
            and sa.age is not None
            and any(abs(sa.age - age) <= CROSSING for age in our_ages)
        )
        if not crossed:
            self._crossed_since = None
            return Step(unanswered)
        if self._crossed_since is None:
            self._crossed_since = now
        # One end waits longer, or two agents would end each other's SA.
        ends = self._rendered.connection.tunnel
        local, peer = ends.local, ends.peer
        goes_last = local.address.packed < peer.address.packed
        due = self._crossed_since + (CROSSING if goes_last else LOG_LAG)
        if now < due:
            return Step(unanswered, look_again=due - now)
        return Step(unanswered + crossed)

    def _offer(
        self, missing: tuple[str, ...], sas: Sequence[strongswan_sas.IkeSa]
    ) -> tuple[str, ...]:
        """Offer all pairs as one child first: some gateways take only one."""
        wide = self._rendered.wide_child
        if wide and self._added and self._added.isdisjoint(missing):
            # The SAs for added subnets have displaced the earlier one.
            self._added = set()
            return (wide,)
        wide_was_refused = self._offered_wide and any(
            sa.established for sa in sas
        )
        all_missing = len(missing) == len(self._rendered.pair_children)
        if wide and all_missing and not wide_was_refused:
            self._offered_wide = True
            return (wide,)
        self._offered_wide = False
        return missing
