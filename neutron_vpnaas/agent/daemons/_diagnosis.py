"""Why a router's connections do not carry all their traffic.

It joins what the daemon's log says with what its SAs show. Nothing here has
effects.
"""

from collections.abc import Sequence
import dataclasses

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _certificates
from neutron_vpnaas.agent.daemons import _clashes
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.model import reasons
from neutron_vpnaas.model.reasons import Cause

_REFUSALS_OF_US = (Cause.KEY, Cause.KEY_OR_IDENTITY, Cause.HUNG_UP)


class Diagnosis:
    """Adds the causes of faults to the outcomes of one router's passes."""

    def __init__(self, events: ike_events.EventLog) -> None:
        self._events = events
        self._displacements = _clashes.Displacements()

    def complete(
        self,
        outcome: protocols.Outcome,
        connections: Sequence[model.SiteConnection],
        children: _backend.Children,
        now: float,
    ) -> protocols.Outcome:
        """Give the outcome with its causes."""
        whole = {id_ for id_ in outcome.up if not outcome.missing(id_)}
        causes = self._events.end_pass(whole, outcome.up)
        seen = self._events.seen()
        clashes = self._displacements.step(connections, children, whole, now)
        findings = {
            id_: _narrowing(children[id_])
            for id_ in outcome.narrowed.keys() & outcome.up
            if causes.get(id_) in (None, Cause.SUBNETS)
        }
        findings.update(
            _clashes.refused_ike_sas(connections, outcome.up, causes)
        )
        findings.update(
            (id_, finding)
            for id_, finding in _clashes.shadowed(connections, children)
            if id_ in whole or causes.get(id_) is Cause.SAME_SUBNETS
        )
        for id_, (cause, sentence) in (findings | clashes).items():
            causes[id_], seen[id_] = cause, sentence
        wait = outcome.look_again
        if clashes:
            wait = _clashes.SOON if wait is None else min(wait, _clashes.SOON)
        return dataclasses.replace(
            outcome, causes=causes, seen=seen, look_again=wait
        )


def with_credentials(
    outcome: protocols.Outcome,
    connections: Sequence[model.SiteConnection],
    now: float,
) -> protocols.Outcome:
    """Add what a log cannot know, as it depends on the credentials."""
    causes, seen = dict(outcome.causes), dict(outcome.seen)
    refused = dict(outcome.refused)
    for each in connections:
        cause = causes.get(each.id)
        is_down = each.id not in outcome.up
        if each.secrets_lost:
            causes[each.id], seen[each.id] = Cause.SECRET_LOST, ""
        elif (
            is_down
            and each.certificate
            and (fault := _certificates.own_fault(each.certificate, now))
        ):
            causes[each.id], seen[each.id] = fault, ""
            # pluto does not even load a certificate that is out of date.
            refused.pop(each.id, None)
        elif each.ppk and cause in (Cause.KEY, Cause.KEY_OR_IDENTITY):
            causes[each.id] = Cause.KEY_OR_PPK
        elif each.certificate and cause in _REFUSALS_OF_US:
            causes[each.id] = Cause.CERTIFICATE_REFUSED
    return dataclasses.replace(
        outcome, causes=causes, seen=seen, refused=refused
    )


def _narrowing(children: Sequence[_backend.Child]) -> _clashes.Finding:
    agreed = {
        (local, peer)
        for child in children
        for local in child.local
        for peer in child.peer
    }
    ports = any(child.has_ports for child in children)
    return Cause.NARROWED, (
        f"It has agreed to {reasons.some_pairs(sorted(agreed))}"
        f"{', and only for some protocols or ports' if ports else ''}."
    )
