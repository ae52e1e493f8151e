"""When to initiate through an ipsec.conf daemon. It only decides."""

import random

from neutron_vpnaas.agent import backoff

_FIRST_DELAY = 2.0


class Initiator:
    """Serves one version of one connection: a change gets an eager one."""

    def __init__(self) -> None:
        # Both ends lose a tunnel together, but should not dial together.
        first = _FIRST_DELAY * random.uniform(1, 1.5)
        self._retry = backoff.Backoff(first, backoff.MAX_INITIATION_DELAY)
        self._whole_since: float | None = None
        self.due = float("-inf")

    def should_initiate(self, is_whole: bool, now: float) -> bool:
        if is_whole:
            self._whole_since = self._whole_since or now
            return False
        if self._whole_since is not None:
            if now - self._whole_since >= backoff.TUNNEL_STEADY_AFTER:
                self._retry.reset()
            self._whole_since = None
            # Not at once: this may be a rekey.
            self.due = now + self._retry.next_delay() / 4
        if now < self.due:
            return False
        self.due = now + self._retry.next_delay()
        return True
