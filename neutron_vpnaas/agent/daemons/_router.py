"""One router's daemon, and what each pass does once it is running."""

from collections.abc import Collection
from collections.abc import Sequence
from collections.abc import Set
import dataclasses
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _diagnosis
from neutron_vpnaas.agent.daemons import _key_turns
from neutron_vpnaas.agent.daemons import _lost_secrets
from neutron_vpnaas.agent.daemons import _pending
from neutron_vpnaas.agent.daemons import _pfs_check
from neutron_vpnaas.agent.daemons import _quiet
from neutron_vpnaas.agent.daemons import _redial
from neutron_vpnaas.agent.daemons import _selection
from neutron_vpnaas.agent.daemons import _stalls
from neutron_vpnaas.agent.daemons import _totals
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir

Connections = Sequence[model.SiteConnection]


class Router:
    def __init__(
        self, backend: _backend.Backend, folder: statedir.RouterFolder
    ) -> None:
        self.process = process.Process(folder, backend.name, backend.log)
        self.events = ike_events.EventLog(backend.rules)
        self.control = backend.control(self.process, self.events)
        self._backend = backend
        self._turns = _key_turns.KeyTurns(self.events, backend.keeps_old_sas)
        self.selector = _selection.Selector(backend, self._turns)
        self.secrets = _lost_secrets.LastSecrets(
            statedir.JsonFile(folder.path / "secrets.json")
            if backend.has_keys_on_disk
            else None
        )
        self.quiet = _quiet.Quiet()
        self.totals = _totals.Totals(folder.path)
        self._initiators: dict[str, tuple[_backend.Rendered, object]] = {}
        self.to_reset: set[str] = set()
        # Like to_reset, but the agent has asked for these itself.
        self._to_end: set[str] = set()
        self._redial = _redial.Redial()
        self._stalls = _stalls.Stalls()
        self._pfs_check = _pfs_check.PfsCheck()
        self._diagnosis = _diagnosis.Diagnosis(self.events)
        # By id, the twins that use the SAs of another connection.
        self.twins: dict[str, str] = {}
        # The number of passes in a row that the daemon left unanswered.
        self.misses = 0
        self.is_hung = False
        # Whether another thread is starting the daemon, which has no SA yet.
        self.is_starting = False

    def daemon_starts(self) -> None:
        self._initiators = {}
        self._redial.daemon_starts()
        self._pfs_check.daemon_starts()
        self.events.daemon_restarts()

    def unchanged_outcome(self, given: object) -> protocols.Outcome | None:
        """Give the last outcome, unless a whole pass is needed."""
        if self.to_reset or self._to_end:
            self.quiet.forget()
        return self.quiet.outcome(given, self.control.fingerprint)

    def count(self) -> None:
        """Add the traffic that was seen outside a whole pass."""
        self.totals.add(self.control.take_counts())

    def renew(self, connection_id: str) -> None:
        self._to_end.add(connection_id)
        self._redial.renew(self._to_end)

    def run(
        self,
        selection: _selection.Selection,
        placement: protocols.Placement,
        responders_call: bool,
    ) -> protocols.Outcome:
        """Load, check and initiate the connections, and say what is up."""
        self.twins = dict(selection.twins)
        outcome = self._load(selection)
        given = [*selection.connections, *selection.changes.incomplete]
        self.totals.end_pass([c.id for c in given], self.control.take_counts())
        refused = {**selection.refused, **outcome.refused}
        running = [
            r for r in selection.wanted if r.connection.id not in refused
        ]
        children, kept = self.control.children(), self.control.kept()
        check = self._check_pfs(selection.connections, children, kept)
        proven = dataclasses.replace(
            outcome, up=outcome.up - check.unproven, refused=refused
        )
        kept = _pending.with_twins(kept, selection, proven, children)
        callers = _callers(selection.connections) if responders_call else []
        redial = self._redial.step(
            {each.id for each in callers},
            placement,
            dataclasses.replace(outcome, up=outcome.up.union(kept.children)),
            time.monotonic(),
        )
        self._to_end |= redial.give_up
        dialling = {c.id for c in selection.connections if c.initiates}
        dialling |= redial.initiate
        if self._backend.keeps_old_sas:
            dialling |= _changing(callers, selection, outcome, kept)
        waits = self._initiate(
            running, dialling if placement.reachable else ()
        )
        waits += self._turn_keys(selection, outcome, kept, dialling)
        waits += [*check.waits, outcome.look_again, redial.look_again]
        look_again = min((w for w in waits if w is not None), default=None)
        diagnosed = self._diagnosis.complete(
            dataclasses.replace(proven, look_again=look_again),
            [each.connection for each in running],
            children,
            time.monotonic(),
        )
        whole = _pending.complete(
            diagnosed,
            selection,
            children,
            kept,
            self._pfs_check.unchecked,
            self._turns,
        )
        return _diagnosis.with_credentials(whole, given, time.time())

    def _load(self, selection: _selection.Selection) -> protocols.Outcome:
        changes = dataclasses.replace(
            selection.changes,
            reset=self._take_resets(),
            unchecked=self._pfs_check.unchecked,
        )
        outcome = self.control.load(selection.wanted, changes)
        step = self._stalls.step(
            [each.connection for each in selection.wanted],
            outcome.up,
            self.events.cause,
            time.monotonic(),
        )
        if not step.end:
            return outcome
        for id_ in step.hurry:
            self._initiators.pop(id_, None)
        changes = dataclasses.replace(
            changes, outdated=frozenset(), load=frozenset(), reset=step.end
        )
        outcome = self.control.load(selection.wanted, changes)
        # An SA that is closing may still be listed.
        return dataclasses.replace(outcome, up=outcome.up - step.end)

    def _take_resets(self) -> frozenset[str]:
        asked = frozenset(self.to_reset)
        self.to_reset -= asked
        for id_ in asked:
            self.events.note_reset(id_)
        ending, self._to_end = asked | self._to_end, set()
        ending |= {self.twins[id_] for id_ in asked & self.twins.keys()}
        for id_ in ending:
            self._initiators.pop(id_, None)
            self.events.forget_cause(id_)
        return ending

    def _check_pfs(
        self,
        connections: Connections,
        children: _backend.Children,
        kept: _backend.Kept,
    ) -> _pfs_check.Step:
        connections = list(filter(self._backend.rekeys_with_pfs, connections))
        both = {
            each.id: [
                *children.get(each.id, ()),
                *kept.children.get(each.id, ()),
            ]
            for each in connections
        }
        step = self._pfs_check.step(
            connections, both, self.events.cause, time.monotonic()
        )
        self.events.note_rekeys(step.rekey, step.pending)
        # Twins may have the same SA.
        for child in {c.unique_id: c for c in step.rekey.values()}.values():
            self.control.rekey(child)
        # Any further SA of that IKE SA has to negotiate PFS from the start.
        for child in step.end.values():
            self.control.end_child(child)
        return step

    def _initiate(
        self, running: Sequence[_backend.Rendered], ids: Collection[str]
    ) -> list[float | None]:
        """A changed connection gets a new initiator, without backoff yet."""
        earlier, self._initiators = self._initiators, {}
        for each in running:
            if each.connection.id in ids:
                known, initiator = earlier.get(
                    each.connection.id, (None, None)
                )
                if known != each:
                    initiator = self.control.initiator(each)
                self._initiators[each.connection.id] = each, initiator
        return [*self.control.initiate(list(self._initiators.values()))]

    def _turn_keys(
        self,
        selection: _selection.Selection,
        outcome: protocols.Outcome,
        kept: _backend.Kept,
        dialling: Set[str],
    ) -> list[float]:
        ids = outcome.up.union(kept.children.keys() & selection.twins.keys())
        up = [*(each for each in selection.active if each.id in ids), *kept.up]
        waits = self._turns.step(
            set(map(_key_turns.id_of, up)), dialling, time.monotonic()
        )
        ends = (*selection.key_expiries.values(), *kept.until.values())
        return waits + [max(end - time.time(), 0) for end in ends]


def _callers(connections: Connections) -> Connections:
    """Give the response-only connections that could call their peers."""
    return [
        each
        for each in connections
        if not (each.initiates or each.tunnel.peer.is_dynamic)
    ]


def _changing(
    callers: Connections,
    selection: _selection.Selection,
    outcome: protocols.Outcome,
    kept: _backend.Kept,
) -> set[str]:
    """Name the responders that must initiate to get their new SAs.

    Each has old SAs, or is the twin of a tunnel that is up. Its peer has no
    reason to call, since it has SAs that work.
    """
    up = outcome.up.union(kept.children)
    with_old_sas = kept.retimed.union(kept.until)
    return {
        each.id
        for each in callers
        if each.id in with_old_sas
        or (
            each.id not in up
            and any(
                other.id in up
                and other.tunnel.peer.address == each.tunnel.peer.address
                and other.shares_pairs_with(each)
                for other in selection.connections
            )
        )
    }
