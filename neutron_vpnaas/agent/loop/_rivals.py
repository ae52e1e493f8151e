"""Ending the SAs that a peer has dropped in favour of another host's.

While VRRP is split, two hosts run a router's VPN under one identity, and the
peer keeps only the newer SA. The host that steps down can no longer reach the
peer. So it has the server tell the age of its SAs to the host that stays.
"""

from collections.abc import Iterator
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import logging
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols

LOG = logging.getLogger(__name__)

# Daemons count the age of an SA in whole seconds.
_MARGIN = 2.0

# When each connection's IKE SA was established, on the monotonic clock.
_Times = dict[str, float]


class Rivals:
    def __init__(self, daemon: protocols.Daemon) -> None:
        self._daemon = daemon
        # Both are by router id. The first has yet to reach the server.
        self._abandoned: dict[str, _Times] = {}
        self._heard: dict[str, _Times] = {}

    def step_down(
        self, router_id: str, connections: Sequence[model.SiteConnection]
    ) -> None:
        """Note the SAs of a daemon that is about to be stopped."""
        self._heard.pop(router_id, None)
        # A daemon that cannot say must still be stopped.
        with contextlib.suppress(protocols.Failure):
            if times := dict(self._established(router_id, connections)):
                self._abandoned[router_id] = times

    def tell(self, server: protocols.Server) -> None:
        """Pass on what step_down has noted. One thread calls this."""
        for router_id, times in self._abandoned.copy().items():
            if isinstance(server, protocols.RelaysStepDowns):
                now = time.monotonic()
                ages = {id_: now - since for id_, since in times.items()}
                server.stepped_down(router_id, ages)
            if self._abandoned[router_id] is times:
                del self._abandoned[router_id]

    def hear(self, router_id: str, sa_ages: Mapping[str, float]) -> None:
        now = time.monotonic()
        self._heard[router_id] = {k: now - age for k, age in sa_ages.items()}

    def renew_replaced(self, router: model.Router) -> None:
        """Renew the SAs that are not newer than those that were abandoned."""
        daemon, theirs = self._daemon, self._heard.pop(router.id, {})
        if not (theirs and isinstance(daemon, protocols.RenewsConnections)):
            return
        shared = [c for c in router.per_tunnel if c.id in theirs]
        # A daemon that cannot say is about to be replaced, and its SAs too.
        with contextlib.suppress(protocols.Failure):
            for id_, since in self._established(router.id, shared):
                if since < theirs[id_] + _MARGIN:
                    LOG.warning(
                        "Connection %s: another host has run it too, so its "
                        "SAs are negotiated anew",
                        id_,
                    )
                    daemon.renew(router.id, id_)

    def forget(self, router_id: str) -> None:
        self._heard.pop(router_id, None)

    def _established(
        self, router_id: str, connections: Sequence[model.SiteConnection]
    ) -> Iterator[tuple[str, float]]:
        for each in connections:
            if ike := self._daemon.inspect(router_id, each).ike:
                yield each.id, time.monotonic() - ike.age
