"""Proving that a new IKEv2 tunnel can be rekeyed. Nothing here has effects.

The first IPsec SA of an IKE SA takes its keys from that SA, so PFS is first
negotiated at its rekey. The agent asks for that rekey at once.
"""

from collections.abc import Callable
from collections.abc import Sequence
import dataclasses

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.model.reasons import Cause

# A tunnel counts as up if nothing is known of its rekey after these seconds.
PATIENCE = 3.0
# The end that was called waits, so that two agents do not rekey together.
HEAD_START = 0.2
# The wait for a rekey ends after these seconds, and an SA whose peer has been
# silent since is closed.
LONGEST_WAIT = 15.0
# A peer that answers this many rekeys with a new IKE SA always does so. Each
# of its SAs then has a key exchange of its own.
_MOST_RESTARTS = 2
_FAILURES = (Cause.PFS, Cause.HUNG_UP, Cause.LATE_SILENCE)


@dataclasses.dataclass
class Step:
    # Both are by connection id.
    rekey: dict[str, _backend.Child] = dataclasses.field(default_factory=dict)
    end: dict[str, _backend.Child] = dataclasses.field(default_factory=dict)
    # The connections whose rekey has been asked for, and has not succeeded.
    pending: set[str] = dataclasses.field(default_factory=set)
    # The connections that must not read ACTIVE yet.
    unproven: set[str] = dataclasses.field(default_factory=set)
    waits: list[float] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class _Check:
    child: _backend.Child
    due: float
    # Whether the connection was up before, and stays so unless this fails.
    is_repeat: bool
    asked_at: float | None = None
    # What the log has said since the rekey was asked for.
    cause: Cause | None = None

    @property
    def has_failed(self) -> bool:
        return self.cause in _FAILURES


@dataclasses.dataclass
class _Record:
    """What is known of one connection between passes."""

    # Its SAs at the last pass.
    children: Sequence[_backend.Child] = ()
    check: _Check | None = None
    restarts: int = 0


class PfsCheck:
    """Rekeys each new tunnel of one router once, and follows the result."""

    def __init__(self) -> None:
        self._records: dict[str, _Record] = {}
        # The SAs of an adopted daemon stay as they are.
        self._is_adopting = True

    @property
    def unchecked(self) -> frozenset[str]:
        """Name the connections whose check has not ended."""
        return frozenset(k for k, v in self._records.items() if v.check)

    def daemon_starts(self) -> None:
        self._records, self._is_adopting = {}, False

    def step(
        self,
        connections: Sequence[model.SiteConnection],
        children: _backend.Children,
        cause_of: Callable[[str], Cause | None],
        now: float,
    ) -> Step:
        earlier, self._records, step = self._records, {}, Step()
        for connection in connections:
            # A lenient connection may do without the PFS of its policy.
            if connection.ike.version == 1 or not connection.strict:
                continue
            id_, own = connection.id, children.get(connection.id, ())
            record = self._records[id_] = earlier.get(id_) or _Record()
            if not self._is_adopting:
                _follow(record, own, cause_of(id_), now)
            record.children = own
            if record.check and record.restarts >= _MOST_RESTARTS:
                record.check, record.restarts = None, 0
            if record.check:
                _advance(id_, record.check, step, now)
        self._is_adopting = False
        return step


def _follow(
    record: _Record,
    children: Sequence[_backend.Child],
    cause: Cause | None,
    now: float,
) -> None:
    """Begin or end the connection's check."""
    if not (check := record.check):
        if fresh := _in_new_ike_sas(record.children, children):
            record.check = _begin(fresh, bool(record.children), now)
        return
    old, asked_at = check.child, check.asked_at
    check.cause = None if asked_at is None else cause
    if any(_succeeds(each, old) for each in children):
        record.check, record.restarts = None, 0
    elif all(each.unique_id != old.unique_id for each in children):
        record.restarts += asked_at is not None and not check.has_failed
        fresh = _in_new_ike_sas(record.children, children)
        record.check = _begin(fresh, check.is_repeat, now) if fresh else None
    elif not check.has_failed and now >= (asked_at or now) + LONGEST_WAIT:
        record.check = None


def _advance(id_: str, check: _Check, step: Step, now: float) -> None:
    if check.asked_at is None and now >= check.due:
        check.asked_at, check.due = now, now + PATIENCE
        step.rekey[id_] = check.child
    if check.has_failed or (now < check.due and not check.is_repeat):
        step.unproven.add(id_)
    if now < check.due:
        step.waits.append(check.due - now)
    if check.asked_at is not None:
        step.pending.add(id_)
        left = check.asked_at + LONGEST_WAIT - now
        if check.cause is Cause.PFS or left <= 0:
            step.end[id_] = check.child
        else:
            step.waits.append(left)


def _in_new_ike_sas(
    before: Sequence[_backend.Child], children: Sequence[_backend.Child]
) -> list[_backend.Child]:
    """Give the SAs that may have come with their IKE SA, and so lack PFS."""
    ids = {each.unique_id for each in before}
    parents = {each.parent for each in before}
    return [
        each
        for each in children
        if not (
            each.has_pfs or each.unique_id in ids or each.parent in parents
        )
    ]


def _begin(
    children: Sequence[_backend.Child], is_repeat: bool, now: float
) -> _Check:
    first = min(children, key=lambda each: int(each.unique_id))
    return _Check(first, now + (0 if first.is_ours else HEAD_START), is_repeat)


def _succeeds(new: _backend.Child, old: _backend.Child) -> bool:
    is_alike = (new.parent, new.name) == (old.parent, old.name)
    return is_alike and int(new.unique_id) > int(old.unique_id)
