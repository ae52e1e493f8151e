"""What a tunnel's BGP session means for its status.

Nothing here has effects.
"""

import dataclasses
import math

from neutron_vpnaas import model
from neutron_vpnaas.agent.routed import _bird_replies
from neutron_vpnaas.model.reasons import Cause

# A healthy session is established within the first of these, in seconds, and
# has then taught its routes within the second. A quiet BIRD at the far end may
# take three seconds to send them.
_TO_ESTABLISH, _TO_LEARN = 6.0, 4.0
# Between two attempts, BIRD may show a lesser error in place of a wrong ASN.
_ASN_MEMORY = 15.0
# BIRD stays at its limit until it asks for the routes again. It does that at
# the first interval if some were withdrawn, and else at the second.
_RELOAD_WITH_ROOM, _RELOAD_WHEN_FULL = 5.0, 30.0

CAUSES = frozenset(each for each in Cause if each.name.startswith("BGP_"))
# BIRD lists a new session only once those that it replaces have closed.
NOT_LOADED = _bird_replies.Session("Idle", None, 0, is_at_limit=False)


@dataclasses.dataclass(frozen=True)
class Verdict:
    has_routes: bool
    cause: Cause | None = None
    # A sentence with BIRD's last error.
    seen: str = ""
    look_again: float | None = None
    # Whether the peer is to be asked for its routes again.
    reload: bool = False


class Judge:
    """Follows one session, for as long as its tunnel has an SA."""

    def __init__(self, bgp: model.Bgp, now: float) -> None:
        self._bgp = bgp
        # When the session last worked, or else got its tunnel or settings.
        self._since = now
        self._established_at: float | None = None
        self._wrong_asn, self._wrong_asn_at = "", -math.inf
        self._is_limited, self._reloaded_at = False, now
        self._lifted_at: float | None = None

    def verdict(
        self, session: _bird_replies.Session, bgp: model.Bgp, now: float
    ) -> Verdict:
        is_edited, self._bgp = bgp != self._bgp, bgp
        if is_edited or session.routes or session.is_established:
            self._since, self._wrong_asn_at = now, -math.inf
        if not session.is_established:
            self._established_at, self._is_limited = None, False
            # A peer that restarts gracefully keeps its routes in force.
            if session.routes:
                return Verdict(True)
            return self._without_session(session.last_error or "", now)
        if self._established_at is None or session.routes:
            self._established_at = now
        if limited := self._at_limit(session, now):
            return limited
        if session.routes:
            return Verdict(True)
        if (wait := self._established_at + _TO_LEARN - now) > 0:
            return Verdict(False, Cause.BGP_STARTING, look_again=wait)
        return Verdict(False, Cause.BGP_NO_ROUTES)

    def _without_session(self, error: str, now: float) -> Verdict:
        if error.endswith("Bad peer AS"):
            self._wrong_asn_at = now
            self._wrong_asn = (
                f"The peer refuses AS {self._bgp.local_asn}."
                if error.startswith("Received")
                else f"The peer is not AS {self._bgp.peer_asn}."
            )
        if (wait := self._wrong_asn_at + _ASN_MEMORY - now) > 0:
            return Verdict(False, Cause.BGP_ASN, self._wrong_asn, wait)
        if (wait := self._since + _TO_ESTABLISH - now) > 0:
            return Verdict(False, Cause.BGP_STARTING, look_again=wait)
        return Verdict(False, Cause.BGP_SILENCE)

    def _at_limit(
        self, session: _bird_replies.Session, now: float
    ) -> Verdict | None:
        reload = False
        if session.is_at_limit:
            self._is_limited, self._lifted_at = True, None
            has_room = session.routes < self._bgp.max_prefixes
            pause = _RELOAD_WITH_ROOM if has_room else _RELOAD_WHEN_FULL
            if reload := now >= self._reloaded_at + pause:
                self._reloaded_at = now
            wait = _TO_LEARN if reload else self._reloaded_at + pause - now
        else:
            # After a reload, the routes take a moment to reach the limit.
            self._lifted_at = self._lifted_at or now
            wait = self._lifted_at + _TO_LEARN - now
            self._is_limited &= wait > 0
        if not self._is_limited:
            return None
        has_routes = bool(session.routes)
        return Verdict(has_routes, Cause.BGP_PREFIX_LIMIT, "", wait, reload)
