"""What a daemon's log says about each connection of its router.

Only recognised lines are kept, and in our own words, so no key can get in.
"""

import collections
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Sequence
import dataclasses
import enum
import math
import re
import threading
import time

from neutron_vpnaas import model
from neutron_vpnaas.model.reasons import Cause

MAX_EVENTS = 20
_MAX_ATTEMPTS = 512
_MAX_QUOTE = 300
# For these seconds, a cause outranks a vaguer one, and a refused attempt of
# the peer outranks its silence. Otherwise the reason would flip whenever the
# two ends initiate in turn.
SHARPER_FOR = 300.0
HEARD_FOR = 45.0
_SILENCES = {Cause.SILENCE, Cause.LATE_SILENCE}
_SHARPER = {
    Cause.KEY_OR_IDENTITY: {Cause.KEY, Cause.IDENTITY, Cause.HUNG_UP},
    Cause.IKE_PROPOSAL_OR_STRANGER: {Cause.IKE_PROPOSAL},
}


class Step(enum.Enum):
    WE_INITIATE = "We started a negotiation."
    PEER_INITIATES = "The peer started a negotiation."
    PEER_OFFERS = "The peer offered algorithms."
    PEER_CLAIMS = "The peer named itself."
    IKE_UP = "The IKE SA is established."
    IKE_REPLACED = "A newer IKE SA takes the place of an older one."
    WE_ASK = "We asked for an IPsec SA."
    PEER_ASKS = "The peer asked for an IPsec SA."
    CHILD_UP = "An IPsec SA is established."
    CHILD_CLOSED = "An IPsec SA was closed."
    PEER_CLOSES = "The peer closed the IKE SA."
    PEER_DEAD = "The peer stopped answering."


class Stage(enum.Flag):
    # Before the IKE SA is established.
    EARLY = enum.auto()
    # The peer initiated, has our identity, and has asked for nothing since.
    GREETED = enum.auto()
    # The peer initiated, and got its SAs a moment ago.
    JUST_SERVED = enum.auto()
    LATER = enum.auto()
    ESTABLISHED = GREETED | JUST_SERVED | LATER
    ANY = EARLY | ESTABLISHED


# The seconds after which these stages turn into LATER.
_PASSING = {Stage.GREETED: 10.0, Stage.JUST_SERVED: 1.0}


@dataclasses.dataclass(frozen=True)
class Rule:
    """The first matching rule counts. Groups are `peer`, `child`, `quote`."""

    pattern: str
    meaning: Step | Cause
    stage: Stage = Stage.ANY
    # Whether we are answering, and so cannot tell whose child is meant.
    answering: bool = False
    # Whether the line's conn is the child's own, and not the IKE SA's.
    of_child: bool = False


@dataclasses.dataclass(frozen=True)
class Line:
    # The daemon's number for the SA, and its name for the conn, if any.
    sa: str
    conn: str
    text: str


@dataclasses.dataclass
class _Attempt:
    # An SA whose start we did not see was adopted, or comes from a rekey.
    stage: Stage = Stage.LATER
    peer: str = ""
    child: str = ""
    peer_initiated: bool = False
    has_cause: bool = False
    is_replaced: bool = False
    staged_at: float = 0

    def stage_at(self, now: float) -> Stage:
        if now > self.staged_at + _PASSING.get(self.stage, math.inf):
            self.stage = Stage.LATER
        return self.stage

    def follow(self, meaning: Step | Cause, now: float) -> bool:
        """Advance the stage. Return False if the line is to be ignored."""
        if meaning in (Step.WE_INITIATE, Step.PEER_INITIATES):
            self.stage = Stage.EARLY
            self.peer_initiated = meaning is Step.PEER_INITIATES
        elif meaning is Step.IKE_UP:
            self.stage = Stage.GREETED if self.peer_initiated else Stage.LATER
            self.staged_at = now
        elif meaning is Step.IKE_REPLACED:
            self.is_replaced = True
        elif self.stage is Stage.EARLY and isinstance(meaning, Cause):
            # Garbage or silence after a refusal is only a result of it.
            if self.has_cause:
                return False
            self.has_cause = meaning not in _SILENCES
        elif self.stage is Stage.GREETED and meaning is Step.CHILD_UP:
            self.stage, self.staged_at = Stage.JUST_SERVED, now
        elif self.stage is Stage.GREETED and meaning is not Cause.HUNG_UP:
            self.stage = Stage.LATER
        return True


@dataclasses.dataclass
class _ConnectionLog:
    connection: model.SiteConnection
    events: collections.deque[model.Event]
    cause: Cause | None = None
    found_at: float = 0
    peer_initiated_at: float = float("-inf")
    is_whole: bool = False


class EventLog:
    def __init__(
        self, rules: Sequence[Rule], clock: Callable[[], float] = time.time
    ) -> None:
        self._rules = rules
        self._clock = clock
        self._lock = threading.Lock()
        self._logs: dict[str, _ConnectionLog] = {}
        self._owner: Callable[[str], str] = str
        self._attempts: dict[str, _Attempt] = {}
        self._pass_began = 0.0

    def begin_pass(
        self,
        connections: Sequence[model.SiteConnection],
        owner: Callable[[str], str],
    ) -> None:
        """`owner` gives the connection's id for any name in the daemon."""
        with self._lock:
            self._owner, self._pass_began = owner, self._clock()
            earlier, self._logs = self._logs, {}
            for connection in connections:
                log = earlier.get(connection.id)
                if log is None or log.connection != connection:
                    events = log.events if log else ()
                    log = _ConnectionLog(
                        connection, collections.deque(events, MAX_EVENTS)
                    )
                self._logs[connection.id] = log

    def end_pass(self, whole: Collection[str]) -> dict[str, Cause]:
        """Take the ids that are fully up, and return the others' causes."""
        with self._lock:
            for id_, log in self._logs.items():
                log.is_whole = id_ in whole
                if log.is_whole and log.found_at <= self._pass_began:
                    log.cause = None
            return {
                id_: log.cause
                for id_, log in self._logs.items()
                if log.cause and not log.is_whole
            }

    def daemon_restarts(self) -> None:
        """Forget the SAs, since a new daemon numbers them from one again."""
        with self._lock:
            self._attempts.clear()

    def forget_cause(self, connection_id: str) -> None:
        with self._lock:
            if log := self._logs.get(connection_id):
                log.cause = None

    def note_reset(self, connection_id: str) -> None:
        with self._lock:
            if log := self._logs.get(connection_id):
                log.cause = None
                text = "The connection was reset through the API."
                log.events.append(model.Event(self._clock(), text))

    def events(self, connection_id: str) -> tuple[model.Event, ...]:
        with self._lock:
            log = self._logs.get(connection_id)
            return tuple(log.events) if log else ()

    def replaced_sas(self) -> set[str]:
        """Give the SAs that the daemon lists as up, but will soon end."""
        with self._lock:
            return {
                sa for sa, each in self._attempts.items() if each.is_replaced
            }

    def read(self, line: Line) -> bool:
        """Say whether the line has changed a connection's cause."""
        with self._lock:
            attempt = self._attempts.get(line.sa) or _Attempt()
            stage = attempt.stage_at(self._clock())
            for rule in self._rules:
                if stage in rule.stage and (
                    found := re.match(rule.pattern, line.text)
                ):
                    self._keep(line.sa, attempt)
                    return self._take(line, attempt, rule, found.groupdict())
            return False

    def _keep(self, sa: str, attempt: _Attempt) -> None:
        if sa:
            self._attempts[sa] = attempt
        if len(self._attempts) > _MAX_ATTEMPTS:
            del self._attempts[next(iter(self._attempts))]

    def _take(
        self, line: Line, attempt: _Attempt, rule: Rule, groups: dict[str, str]
    ) -> bool:
        attempt.peer = groups.get("peer") or attempt.peer
        if rule.meaning is Step.WE_ASK:
            attempt.child = groups.get("child") or ""
        child = line.conn if rule.of_child else groups.get("child") or ""
        if isinstance(rule.meaning, Cause) and not rule.answering:
            child = child or attempt.child
        meaning, now = rule.meaning, self._clock()
        if not attempt.follow(meaning, now):
            return False
        logs = self._about(line.conn, child, attempt.peer)
        text = meaning.finding if isinstance(meaning, Cause) else meaning.value
        # With several candidates, the quotation could be another's.
        if len(logs) == 1 and (quote := groups.get("quote")):
            text += f" ({quote[:_MAX_QUOTE]})"
        changed, is_early = False, attempt.stage is Stage.EARLY
        for log in logs:
            if len(logs) == 1 or not log.is_whole or is_early:
                log.events.append(model.Event(now, text))
            if isinstance(meaning, Cause):
                changed |= _set_cause(log, meaning, rule.answering, now)
            elif meaning is Step.CHILD_UP:
                log.cause = None
        return changed

    def _about(self, conn: str, child: str, peer: str) -> list[_ConnectionLog]:
        """Give the connections that a line may be about."""
        logs = self._logs.values()
        if not (conn or child):
            return [
                p
                for p in logs
                if str(p.connection.tunnel.peer.address) == peer
            ]
        named = self._logs.get(self._owner(child or conn))
        if named is None or child:
            return [named] if named else []
        return [
            log
            for log in logs
            if log.connection.may_share_ike_sa(named.connection)
        ]


def _set_cause(
    log: _ConnectionLog, cause: Cause, answering: bool, now: float
) -> bool:
    if answering:
        log.peer_initiated_at = now
    is_sharper = log.cause in _SHARPER.get(cause, ())
    was_heard = log.cause and now - log.peer_initiated_at < HEARD_FOR
    if (is_sharper and now - log.found_at < SHARPER_FOR) or (
        was_heard and cause in _SILENCES
    ):
        return False
    is_new = log.cause is not cause
    log.cause, log.found_at = cause, now
    return is_new
