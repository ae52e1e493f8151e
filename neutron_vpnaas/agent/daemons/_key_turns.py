"""Which of a peer's keys the daemon holds. Nothing here has effects.

A daemon signs with one key for each identity. During a rotation, and while a
twin has another key, the keys therefore take turns. A key that works has the
turn nearly always, and another gets it only for one attempt.
"""

import collections
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Hashable
from collections.abc import Sequence
import dataclasses
import random

from neutron_vpnaas import model
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.model.reasons import Cause

# A connection with one key, and without a previous one.
Version = model.SiteConnection
# A connection's id, and whether its previous key is meant.
VersionId = tuple[str, bool]

# An attempt with another key lasts at most these seconds.
ATTEMPT = 3.0
# After the peer has called with the wrong key, the other one waits this long
# for its next call.
NEXT_CALL = backoff.MAX_INITIATION_DELAY + 5
_LONGEST_DELAY = 15
# A twin's key is tried often for these seconds, and then once in as many.
TWIN_PATIENCE = 300.0
# While no key works, a twin's has the turn for at most these seconds. That is
# enough to notice a silent peer.
_TWIN_TURN = 7.0
# A peer refuses a key in one of these ways.
_REFUSALS = (
    *(Cause.KEY, Cause.KEY_OR_IDENTITY, Cause.LATE_SILENCE, Cause.HUNG_UP),
)


def versions(connection: model.SiteConnection, now: float) -> list[Version]:
    """Give the connection once for each valid key, the previous one first."""
    previous = connection.shared_key.previous
    if not previous:
        return [connection]
    keys = [dataclasses.replace(connection.shared_key, previous=None)]
    if now < (previous.expires_at or 0):
        keys.insert(0, previous)
    return [dataclasses.replace(connection, auth=key) for key in keys]


def id_of(version: Version) -> VersionId:
    return version.id, version.shared_key.expires_at is not None


@dataclasses.dataclass
class _Turn:
    secret: str = dataclasses.field(repr=False)
    # The key that has last worked, or else the first.
    usual: str = dataclasses.field(repr=False)
    members: Sequence[Version] = ()
    since: float = 0
    first_passed_at: float | None = None
    # Whether the turn began because the peer had called with the wrong key.
    awaits_call: bool = False
    next_try: float = 0
    delays: backoff.Backoff = dataclasses.field(
        # The jitter keeps two agents from changing their keys in step.
        default_factory=lambda: backoff.Backoff(
            random.uniform(1, 1.5), _LONGEST_DELAY
        )
    )

    @property
    def has_twins(self) -> bool:
        """Say whether the connections' own keys differ, rotations apart."""
        rotating = {each.id for each in self.members if id_of(each)[1]}
        keys = {
            m.shared_key.secret for m in self.members if m.id not in rotating
        }
        return len(keys) > 1

    @property
    def others(self) -> list[str]:
        """Give the other keys, beginning with the next."""
        secrets = list(
            dict.fromkeys(m.shared_key.secret for m in self.members)
        )
        place = secrets.index(self.secret)
        return secrets[place + 1 :] + secrets[:place]

    def ends_after(self, seconds: float) -> float:
        return self.since + (NEXT_CALL if self.awaits_call else seconds)


class KeyTurns:
    """Decides which key one router's daemon holds for each peer."""

    def __init__(
        self, events: ike_events.EventLog, tries_beside: bool
    ) -> None:
        """`tries_beside` says whether an SA outlives the turn of its key."""
        self._events, self.tries_beside = events, tries_beside
        self._turns: dict[Hashable, _Turn] = {}
        # The ids and keys of the connections whose own key has worked.
        self._proven: set[tuple[str, str]] = set()
        # By id, why the last attempt with the connection's own key failed.
        self.failures: dict[str, Cause] = {}

    @property
    def rotated(self) -> set[str]:
        """Name the connections that no longer need a previous key."""
        return {id_ for id_, _ in self._proven}

    def choose(
        self,
        candidates: Sequence[Version],
        scope: Callable[[Version], Hashable],
        is_loaded: Callable[[Version], bool],
    ) -> set[VersionId]:
        """Name the candidates whose key is to be loaded now.

        For a new peer, that is the key already loaded, or else the first.
        """
        own = {
            (c.id, c.shared_key.secret) for c in candidates if not id_of(c)[1]
        }
        self._proven &= own
        rotated = self.rotated
        groups = collections.defaultdict(list)
        for each in candidates:
            if not (id_of(each)[1] and each.id in rotated):
                groups[scope(each)].append(each)
        earlier, self._turns = self._turns, {}
        for name, members in groups.items():
            secrets = {each.shared_key.secret for each in members}
            turn = earlier.get(name)
            if not (turn and turn.secret in secrets):
                first = next(filter(is_loaded, members), members[0])
                turn = _Turn(first.shared_key.secret, first.shared_key.secret)
            elif secrets != {each.shared_key.secret for each in turn.members}:
                turn = _Turn(turn.secret, turn.secret)
            turn.members, self._turns[name] = members, turn
        return {
            id_of(each)
            for turn in self._turns.values()
            for each in turn.members
            if each.shared_key.secret == turn.secret
        }

    def step(
        self, up: Collection[VersionId], dialling: Collection[str], now: float
    ) -> list[float]:
        """Pass the turns on. Give the seconds until a pass is needed."""
        waits, earlier, self.failures = [], self.failures, {}
        for turn in (each for each in self._turns.values() if each.others):
            for each in (m for m in turn.members if not id_of(m)[1]):
                cause = earlier.get(each.id)
                if each.shared_key.secret == turn.secret:
                    cause = self._events.cause(each.id) or cause
                if id_of(each) in up:
                    self._proven.add((each.id, each.shared_key.secret))
                elif cause:
                    self.failures[each.id] = cause
            if (wait := self._step(turn, up, dialling, now)) is not None:
                waits.append(wait)
        return waits

    def _step(
        self,
        turn: _Turn,
        up: Collection[VersionId],
        dialling: Collection[str],
        now: float,
    ) -> float | None:
        working = {m.shared_key.secret for m in turn.members if id_of(m) in up}
        ids = [
            m.id for m in turn.members if m.shared_key.secret == turn.secret
        ]
        causes = set(map(self._events.cause, ids))
        if turn.secret in working:
            turn.usual = turn.secret
            if not self.tries_beside:
                return None
        if any(map(self._events.has_refused_key, ids)):
            return self._pass_on(turn, turn.others[0], now, awaits_call=True)
        waiting = {
            each.shared_key.secret
            for each in turn.members
            if id_of(each) == (each.id, False)
            and id_of(each) not in up
            and each.id in dialling
        }
        successors = [each for each in turn.others if each in waiting]
        if turn.secret in working:
            due = turn.next_try
        elif working:
            successors = [each for each in turn.others if each in working]
            due = turn.ends_after(0 if any(causes) else ATTEMPT)
        elif turn.has_twins and turn.secret != turn.usual:
            successors, due = [turn.usual], turn.ends_after(_TWIN_TURN)
        elif causes.intersection(_REFUSALS):
            successors = turn.others
            due = min(turn.next_try, turn.since + _LONGEST_DELAY)
        elif turn.has_twins:
            due = turn.since + NEXT_CALL
        else:
            return None
        if not successors:
            return None
        if now < due:
            return due - now
        return self._pass_on(turn, successors[0], now)

    def _pass_on(
        self, turn: _Turn, secret: str, now: float, awaits_call: bool = False
    ) -> float:
        turn.secret, turn.since, turn.awaits_call = secret, now, awaits_call
        turn.first_passed_at = turn.first_passed_at or now
        is_stale = (
            turn.has_twins and now > turn.first_passed_at + TWIN_PATIENCE
        )
        delay = TWIN_PATIENCE if is_stale else turn.delays.next_delay()
        turn.next_try = now + delay
        for each in turn.members:
            if each.shared_key.secret == secret:
                self._events.forget_cause(each.id)
        return 0
