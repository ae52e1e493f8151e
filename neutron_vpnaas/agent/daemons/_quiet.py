"""Skips the work of a pass while all is up and nothing has changed."""

from collections.abc import Callable
from collections.abc import Sequence

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols


class Quiet:
    """Remembers what one router's last whole pass has found."""

    def __init__(self) -> None:
        # What the last whole pass was given, and what it has found.
        self._given: object = None
        self._outcome: protocols.Outcome | None = None
        # The daemon's fingerprint from just before that pass.
        self._fingerprint: object = None

    def outcome(
        self, given: object, fingerprint: Callable[[], object]
    ) -> protocols.Outcome | None:
        """Give the last outcome if it holds, or None to ask for a whole pass.

        `fingerprint` gives None if the daemon cannot tell what has changed.
        """
        last, self._outcome = self._outcome, None
        earlier, self._fingerprint = self._fingerprint, None
        is_same, self._given = given == self._given, given
        if last and is_same:
            self._fingerprint = fingerprint()
            if earlier and earlier == self._fingerprint:
                self._outcome = last
        return self._outcome

    def note(
        self,
        connections: Sequence[model.SiteConnection],
        outcome: protocols.Outcome,
    ) -> None:
        """Take the result of a whole pass."""
        is_settled = (
            outcome.up == {each.id for each in connections}
            and outcome.look_again is None
            and not (outcome.causes or outcome.refused or outcome.pending)
            and not outcome.may_have_old_sas
            and not any(map(outcome.missing, outcome.up))
            # A certificate can expire while nothing else changes.
            and not any(each.certificate for each in connections)
        )
        self._outcome = outcome if is_settled else None

    def forget(self) -> None:
        self._outcome = None
