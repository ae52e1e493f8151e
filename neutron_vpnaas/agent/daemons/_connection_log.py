"""One connection's recent events, and the cause of its last failure."""

import collections
from collections.abc import Iterable
import math

from neutron_vpnaas import model
from neutron_vpnaas.model.reasons import Cause

MAX_EVENTS = 20
# For these seconds, a cause outranks a vaguer one, and a refused attempt of
# the peer outranks its silence. Otherwise the reason would flip whenever the
# two ends initiate in turn.
SHARPER_FOR = 300.0
HEARD_FOR = 45.0
SILENCES = frozenset({Cause.SILENCE, Cause.LATE_SILENCE})
_SHARPER = {
    Cause.KEY_OR_IDENTITY: {
        *(Cause.KEY, Cause.IDENTITY, Cause.HUNG_UP, Cause.OTHERS_PROPOSAL),
        *(Cause.UNTRUSTED, Cause.REVOKED, Cause.PEER_EXPIRED, Cause.PPK),
        *(Cause.NOT_IN_CERTIFICATE, Cause.OTHER_METHOD),
    },
    Cause.IKE_PROPOSAL_OR_STRANGER: {Cause.IKE_PROPOSAL},
    Cause.IPSEC_PROPOSAL: {Cause.PFS},
}
# Anyone can send to UDP 500, so only a few unknown callers are kept, and a new
# one is taken at most this often.
_MOST_STRANGERS = 3
_STRANGER_INTERVAL = 5.0


class ConnectionLog:
    """An edited connection gets a new log, which inherits only the events."""

    def __init__(
        self, connection: model.SiteConnection, events: Iterable[model.Event]
    ) -> None:
        self.connection = connection
        self.events = collections.deque(events, MAX_EVENTS)
        self.cause: Cause | None = None
        self.found_at = 0.0
        self.is_up = self.is_whole = False
        # Whether the cause comes from a caller that has not named itself.
        self._is_anonymous = False
        # Whether the cause comes from a call of the peer's.
        self.is_of_call = False
        # Whether the agent waits for the rekey that proves PFS.
        self.is_rekeying = False
        self._seen = ""
        self._peer_initiated_at = -math.inf
        # When each address that belongs to no connection has last called.
        self._strangers: dict[str, float] = {}
        self._new_stranger_at = -math.inf

    def add_event(self, text: str, now: float) -> None:
        """While attempts keep failing, each text is kept only once."""
        if self.cause:
            for old in [each for each in self.events if each.text == text]:
                self.events.remove(old)
        self.events.append(model.Event(now, text))

    def set_cause(
        self, cause: Cause, seen: str, answering: bool, now: float
    ) -> bool:
        """Record a cause, unless a better one is known. Say if it changed."""
        if self.is_rekeying and self.cause is Cause.PFS:
            # The next pass must see this, whatever else the peer refuses.
            return False
        if cause is Cause.IPSEC_PROPOSAL and self.is_rekeying:
            cause = Cause.PFS
        if answering:
            self._peer_initiated_at = now
        is_sharper = self.cause in _SHARPER.get(cause, ())
        was_heard = self.cause and now - self._peer_initiated_at < HEARD_FOR
        if (is_sharper and now - self.found_at < SHARPER_FOR) or (
            was_heard and cause in SILENCES
        ):
            return False
        earlier, self.is_of_call = (self.cause, self._seen), answering
        # What the peer has asked for stays known during our own attempts.
        if seen or cause is not self.cause or not was_heard:
            self._seen = seen
        self.cause, self.found_at, self._is_anonymous = cause, now, False
        return earlier != (self.cause, self._seen)

    def note_anonymous(self, cause: Cause, address: str, now: float) -> bool:
        """Take a failed call that may be the dynamic peer's, or anyone's."""
        if (
            self.is_up
            or (self.cause and not self._is_anonymous)
            or now < self._new_stranger_at + _STRANGER_INTERVAL
        ):
            return False
        seen = (
            f"The call came from {address}, and ended before the caller had "
            "named itself. Ignore this if that is not the peer."
        )
        is_news = self.set_cause(cause, seen, True, now)
        self._is_anonymous, self._new_stranger_at = True, now
        self.add_event(f"{cause.finding} {seen}", now)
        return is_news

    def forget_anonymous(self, now: float) -> None:
        if self._is_anonymous and now >= self.found_at + SHARPER_FOR:
            self.cause, self._is_anonymous = None, False

    def note_stranger(self, address: str, now: float) -> bool:
        """Record a call from an unknown address. Say if that one is new."""
        is_new = address not in self._recent_strangers(now)
        if is_new:
            if now < self._new_stranger_at + _STRANGER_INTERVAL:
                return False
            self._new_stranger_at = now
            self.add_event(_about_strangers([address]), now)
        self._strangers[address] = now
        if len(self._strangers) > _MOST_STRANGERS:
            del self._strangers[
                min(self._strangers, key=self._strangers.__getitem__)
            ]
        return is_new

    def seen(self, now: float) -> str:
        if self.cause and self.cause not in SILENCES:
            return self._seen
        strangers = self._recent_strangers(now)
        return _about_strangers(strangers) if strangers else ""

    def _recent_strangers(self, now: float) -> list[str]:
        heard = self._strangers.items()
        return sorted(each for each, at in heard if now < at + SHARPER_FOR)


def _about_strangers(addresses: list[str]) -> str:
    return (
        f"A call has come from {' and '.join(addresses)}, which is not the "
        "peer_address. If that is the peer, set peer_address to it, or to "
        "0.0.0.0 if it changes."
    )
