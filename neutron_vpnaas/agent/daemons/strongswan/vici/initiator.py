"""When to initiate a tunnel, and with which children. It only decides."""

from collections.abc import Collection
from collections.abc import Sequence
import dataclasses

from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config

FIRST_DELAY = 0.5
# charon raises no event when a child is refused, so we have to look.
BUSY_POLL = 2.0
# IKE SAs whose ages differ by no more were dialled at the same time.
CROSSING = 1
# charon's log may reach us a little after its listing.
LOG_LAG = 0.2


@dataclasses.dataclass(frozen=True)
class Step:
    # Unique ids of IKE SAs that are of no use any more.
    abandon: tuple[str, ...] = ()
    initiate: tuple[str, ...] = ()
    look_again: float | None = None


class Initiator:
    """Serves one version of one tunnel: a change gets a new, eager one."""

    def __init__(
        self, tunnel: strongswan_config.Rendered, now: float, jitter: float = 1
    ) -> None:
        self.tunnel = tunnel
        # Both ends lose a tunnel at the same moment. Unless their delays
        # differ, they then dial each other at the same moment too.
        self._retry = backoff.Backoff(
            FIRST_DELAY * jitter, backoff.MAX_INITIATION_DELAY
        )
        self._due = now
        self._last_attempt = now
        self._whole_since: float | None = None
        self._crossed_since: float | None = None
        self._offered_wide = False

    def step(
        self,
        sas: Sequence[strongswan_sas.IkeSa],
        now: float,
        replaced: Collection[str] = (),
    ) -> Step:
        """`replaced` has the IKE SAs that charon itself will soon end."""
        sas = [sa for sa in sas if sa.name == self.tunnel.ike_name]
        names = self.tunnel.pair_children
        missing = tuple(names[pair] for pair in self.tunnel.gaps(sas))
        if not missing:
            if self._whole_since is None:
                self._whole_since = now
            self._offered_wide = False
            lasting = [sa for sa in sas if sa.unique_id not in replaced]
            return self._tidy(lasting, now)
        self._crossed_since = None
        if self._whole_since is not None:
            if now - self._whole_since >= backoff.TUNNEL_STEADY_AFTER:
                self._retry.reset()
            self._whole_since = None
            # Not at once: this may be a rekey, or the far end may be back
            # in a moment with new settings.
            self._due = now + self._retry.next_delay()
            self._last_attempt = now
        if now < self._due:
            return Step(look_again=self._due - now)
        if self.tunnel.connection.ike.version == 1 and any(
            not sa.ours and sa.age is not None and sa.age <= CROSSING
            for sa in sas
        ):
            # The far end has just called, and its children are to follow.
            return Step(look_again=FIRST_DELAY)
        # Each request made while charon is still trying adds one more child.
        initiating = tuple(sa.unique_id for sa in sas if sa.initiating)
        if any(sa.established and sa.creating_child for sa in sas) or (
            initiating
            and now - self._last_attempt < backoff.MAX_INITIATION_DELAY
        ):
            return Step(look_again=BUSY_POLL)
        delay = self._retry.next_delay()
        self._last_attempt, self._due = now, now + delay
        return Step(initiating, self._offer(missing, sas), delay)

    def _tidy(self, sas: Sequence[strongswan_sas.IkeSa], now: float) -> Step:
        """Clear up after both ends have dialled."""
        # A late answer to our call would replace a tunnel that works.
        unanswered = tuple(
            sa.unique_id
            for sa in sas
            if sa.initiating and not sa.answered and sa.creating_child
        )
        # If the calls crossed, the peer may have silently dropped its own SA
        # on reading our INITIAL_CONTACT. Ours it has certainly kept.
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
        # One end waits longer, or two of us would each end the other's.
        ends = self.tunnel.connection.tunnel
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
        wide = self.tunnel.wide_child
        wide_was_refused = self._offered_wide and any(
            sa.established for sa in sas
        )
        all_missing = len(missing) == len(self.tunnel.pair_children)
        if wide and all_missing and not wide_was_refused:
            self._offered_wide = True
            return (wide,)
        self._offered_wide = False
        return missing
