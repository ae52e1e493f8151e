"""What a daemon's log says about each connection of its router.

Only recognised lines are kept, and in our own words, so no key can get in.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import enum
import math
import re
import threading
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _connection_log
from neutron_vpnaas.agent.daemons import _identities
from neutron_vpnaas.model.reasons import Cause

MAX_EVENTS = _connection_log.MAX_EVENTS
SHARPER_FOR = _connection_log.SHARPER_FOR
HEARD_FOR = _connection_log.HEARD_FOR
_MAX_ATTEMPTS = 512
_MAX_QUOTE = 300
_Log = _connection_log.ConnectionLog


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
    UNANSWERED = "A request of ours has had no answer."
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
    """The first matching rule counts.

    Its pattern may have these groups: `child`; `quote`, for the event; `peer`,
    the address; `claimed` and `called`, the peer's identity and ours as it has
    sent them; and `near` and `far`, the subnets that it asks for.
    """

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
    # The conn that had the first cause, and that cause.
    blamed: tuple[str, Cause] | None = None
    staged_at: float = 0
    # The last values of the groups of these names.
    claimed: str = ""
    called: str = ""
    near: str = ""
    far: str = ""

    def take(self, groups: dict[str, str]) -> None:
        for name in ("peer", "claimed", "called", "near", "far"):
            if value := groups.get(name):
                setattr(self, name, value[:_MAX_QUOTE])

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
            self.has_cause = meaning not in _connection_log.SILENCES
        elif self.stage is Stage.GREETED and meaning is Step.CHILD_UP:
            self.stage, self.staged_at = Stage.JUST_SERVED, now
        elif self.stage is Stage.GREETED and meaning is not Cause.HUNG_UP:
            self.stage = Stage.LATER
        return True


class EventLog:
    def __init__(
        self, rules: Sequence[Rule], clock: Callable[[], float] = time.time
    ) -> None:
        self._rules = rules
        self._clock = clock
        self._lock = threading.Lock()
        self._logs: dict[str, _Log] = {}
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
                    log = _Log(connection, log.events if log else ())
                self._logs[connection.id] = log

    def end_pass(
        self, whole: Collection[str], up: Collection[str] = ()
    ) -> dict[str, Cause]:
        """Take the ids that are fully up, and return the others' causes."""
        with self._lock:
            for id_, log in self._logs.items():
                log.is_whole, log.is_up = id_ in whole, id_ in up
                log.forget_anonymous(self._clock())
                if log.is_whole and log.found_at <= self._pass_began:
                    log.cause = None
            return {
                id_: log.cause
                for id_, log in self._logs.items()
                if log.cause and not log.is_whole
            }

    def seen(self) -> dict[str, str]:
        """Give by id what a peer has sent, where that explains a fault."""
        with self._lock:
            return {
                id_: sentence
                for id_, log in self._logs.items()
                if not log.is_whole and (sentence := log.seen(self._clock()))
            }

    def note_rekeys(
        self, begun: Collection[str], pending: Collection[str]
    ) -> None:
        """Take the ids of the connections whose rekey is to prove PFS."""
        with self._lock:
            for id_, log in self._logs.items():
                log.is_rekeying = id_ in pending
                if id_ in begun:
                    log.cause = None

    def cause(self, connection_id: str) -> Cause | None:
        with self._lock:
            return self._logs[connection_id].cause

    def has_refused_key(self, connection_id: str) -> bool:
        """Say whether the peer has last called with another key."""
        with self._lock:
            log = self._logs[connection_id]
            return log.cause is Cause.KEY and log.is_of_call

    def daemon_restarts(self) -> None:
        """Forget the SAs, since a new daemon numbers them from one again."""
        with self._lock:
            self._attempts.clear()

    def forget_cause(self, connection_id: str) -> None:
        with self._lock:
            if log := self._logs.get(connection_id):
                log.cause = None

    def note_cause(self, connection_id: str, cause: Cause) -> None:
        """Take a fault that the agent has found by itself."""
        with self._lock:
            log = self._logs[connection_id]
            log.set_cause(cause, "", False, self._clock())
            log.add_event(cause.finding, self._clock())

    def note_reset(self, connection_id: str) -> None:
        with self._lock:
            if log := self._logs.get(connection_id):
                log.cause = None
                text = "The connection was reset through the API."
                log.add_event(text, self._clock())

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
        attempt.take(groups)
        if rule.meaning is Step.WE_ASK:
            attempt.child = groups.get("child") or ""
        child = line.conn if rule.of_child else groups.get("child") or ""
        if isinstance(rule.meaning, Cause) and not rule.answering:
            child = child or attempt.child
        meaning, now = rule.meaning, self._clock()
        if isinstance(meaning, Cause) and attempt.has_cause:
            meaning = self._move_blame(attempt, line.conn) or meaning
        if not attempt.follow(meaning, now):
            return False
        if isinstance(meaning, Cause) and line.conn:
            attempt.blamed = line.conn, meaning
        logs = self._about(line.conn, child, attempt)
        if (
            isinstance(meaning, Cause)
            and attempt.peer
            and not (logs or line.conn)
        ):
            return self._note_stranger(attempt, now)
        is_for_all = attempt.stage is Stage.EARLY or meaning is Cause.NEW_PORT
        if len(logs) > 1 and not is_for_all:
            # A tunnel that is whole has nothing left to negotiate.
            logs = [log for log in logs if not log.is_whole]
        # With several candidates, the quotation could be another's.
        quote = groups.get("quote") if len(logs) == 1 else None
        changed = False
        for log in logs:
            if not line.conn and _is_anonymous(attempt, log):
                if isinstance(meaning, Cause):
                    changed |= log.note_anonymous(meaning, attempt.peer, now)
                continue
            if isinstance(meaning, Step):
                text = meaning.value
                if meaning is Step.CHILD_UP:
                    log.cause = None
                elif meaning is Step.UNANSWERED and log.is_rekeying:
                    # pluto overlooks that a caller has refused our identity.
                    is_caller = attempt.peer_initiated
                    cause = Cause.HUNG_UP if is_caller else Cause.LATE_SILENCE
                    changed |= log.set_cause(cause, "", False, now)
            else:
                cause, seen = _interpret(meaning, attempt, log, self._logs)
                seen = "" if cause is Cause.SUBNETS and len(logs) > 1 else seen
                changed |= log.set_cause(cause, seen, rule.answering, now)
                text = f"{cause.finding} {seen}".strip()
            log.add_event(
                f"{text} ({quote[:_MAX_QUOTE]})" if quote else text, now
            )
        return changed

    def _move_blame(self, attempt: _Attempt, conn: str) -> Cause | None:
        """pluto checks a certificate before it has found the caller's conn."""
        former, cause = attempt.blamed or (conn, None)
        if conn in ("", former) or attempt.stage is not Stage.EARLY:
            return None
        log = self._logs.get(self._owner(former))
        if log and log.cause is cause:
            log.cause = None
        attempt.has_cause = False
        return cause

    def _about(self, conn: str, child: str, attempt: _Attempt) -> list[_Log]:
        """Give the connections that a line may be about."""
        logs = self._logs.values()
        if not (conn or child):
            return _called_by(attempt, logs)
        named = self._logs.get(self._owner(child or conn))
        if named is None or child:
            return [named] if named else []
        if (
            attempt.stage is Stage.EARLY
            and named.connection.tunnel.peer.is_dynamic
        ):
            # Until it knows the caller, pluto names any conn that may fit.
            return _called_by(attempt, logs) if attempt.claimed else [named]
        return [
            log
            for log in logs
            if log.connection.may_share_ike_sa(named.connection)
        ]

    def _note_stranger(self, attempt: _Attempt, now: float) -> bool:
        """Tell the connections that are down of a call from elsewhere."""
        down = [log for log in self._logs.values() if not log.is_whole]
        logs = _claimed_by(attempt, down) or down
        news = [log.note_stranger(attempt.peer, now) for log in logs]
        return any(news)


def _called_by(attempt: _Attempt, logs: Collection[_Log]) -> list[_Log]:
    """Give the candidates for a call for which the daemon has no conn yet."""
    peers = {log: log.connection.tunnel.peer for log in logs}
    named = _claimed_by(attempt, logs)
    at_address = [
        log for log in logs if str(peers[log].address) == attempt.peer
    ]
    if named:
        fitting = [g for g in named if g in at_address or peers[g].is_dynamic]
        return fitting or at_address
    return at_address or [
        log for log in logs if peers[log].is_dynamic and not log.is_whole
    ]


def _is_anonymous(attempt: _Attempt, log: _Log) -> bool:
    is_dynamic = log.connection.tunnel.peer.is_dynamic
    return is_dynamic and bool(attempt.peer) and not attempt.claimed


def _claimed_by(attempt: _Attempt, logs: Collection[_Log]) -> list[_Log]:
    return [
        log
        for log in logs
        if _identities.has_same_text(
            attempt.claimed, log.connection.tunnel.peer.identity
        )
    ]


def _interpret(
    cause: Cause, attempt: _Attempt, log: _Log, logs: Mapping[str, _Log]
) -> tuple[Cause, str]:
    """Give the cause for this connection, and what the peer has sent."""
    own = log.connection
    if cause is Cause.IDENTITY:
        if _claimed_by(attempt, [log]) and not _identities.is_wrong_call(
            own.tunnel, attempt.called
        ):
            for other in (each.connection for each in logs.values()):
                if _takes_calls_of(other, own):
                    return (
                        Cause.OTHERS_PROPOSAL,
                        f"The other connection is {other.id}.",
                    )
        tunnel = own.tunnel
        return cause, _identities.describe(
            tunnel, attempt.claimed, attempt.called
        )
    if cause is Cause.SUBNETS and attempt.far:
        return cause, (
            f"It has asked for {attempt.far} as its own and {attempt.near} as "
            "remote."
        )
    if own.tunnel.peer.is_dynamic and attempt.peer:
        return cause, f"The call came from {attempt.peer}."
    return cause, ""


def _takes_calls_of(
    other: model.SiteConnection, own: model.SiteConnection
) -> bool:
    """Say whether a caller may get the other one's IKE algorithms."""
    return (
        other.tunnel.peer.address == own.tunnel.peer.address
        and other.ike.version == own.ike.version
        and other.ike.proposals != own.ike.proposals
    )
