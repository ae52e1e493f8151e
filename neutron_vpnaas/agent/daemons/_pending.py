"""The status of connections whose traffic takes SAs that are not their own.

Those are the SAs of former settings, of the previous key, or of a twin.
Nothing here has effects.
"""

from collections.abc import Collection
import dataclasses

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _key_turns
from neutron_vpnaas.agent.daemons import _selection
from neutron_vpnaas.model import _coverage
from neutron_vpnaas.model.reasons import Cause


def with_twins(
    kept: _backend.Kept,
    selection: _selection.Selection,
    outcome: protocols.Outcome,
    children: _backend.Children,
) -> _backend.Kept:
    """Let the twins that are not loaded count the SAs of their originals."""
    borrowed = {
        twin: children[original]
        for twin, original in selection.twins.items()
        if original in outcome.up
    }
    return dataclasses.replace(kept, children={**kept.children, **borrowed})


def complete(
    outcome: protocols.Outcome,
    selection: _selection.Selection,
    children: _backend.Children,
    kept: _backend.Kept,
    unchecked: Collection[str],
    turns: _key_turns.KeyTurns,
) -> protocols.Outcome:
    """Add the old and the borrowed SAs to the outcome of the loaded ones."""
    pending = {
        id_: until
        for id_, until in kept.until.items()
        if id_ not in kept.replaced or id_ in unchecked
    }
    up, key_failures = outcome.up.union(kept.children), turns.failures
    # The server deletes the previous key once a tunnel is up and not pending.
    for id_, expiry in selection.key_expiries.items():
        if id_ in up and id_ not in turns.rotated:
            pending.setdefault(id_, expiry)
    loaded = {each.connection.id for each in selection.wanted}
    gaps, narrowed = dict(outcome.gaps), dict(outcome.narrowed)
    causes = dict(outcome.causes)
    for each in selection.connections:
        id_ = each.id
        if others := kept.children.get(id_):
            shortfall = _coverage.Coverage(*each.selectors).shortfall(
                [*children.get(id_, ()), *others]
            )
            gaps[id_], narrowed[id_] = shortfall.absent, shortfall.parts
            if not (shortfall.missing or id_ in pending):
                causes.pop(id_, None)
        elif original := selection.twins.get(id_):
            if original in causes:
                causes[id_] = causes[original]
        elif id_ not in loaded and not turns.tries_beside:
            causes[id_] = Cause.OTHER_KEY
        if id_ in key_failures and (id_ in pending or id_ not in outcome.up):
            causes[id_] = key_failures[id_]
    return dataclasses.replace(
        outcome,
        up=up,
        gaps=gaps,
        narrowed={id_: parts for id_, parts in narrowed.items() if parts},
        causes=causes,
        pending=pending,
    )
