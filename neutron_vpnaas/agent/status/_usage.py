"""The traffic totals that the server has yet to get."""

from collections.abc import Callable
from collections.abc import Mapping
import dataclasses
import itertools
import math
import threading
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols

# Totals wait this long for those of other routers, so that they share a call.
GATHERING = 4.0
_AFTER_FAILURE = 10.0
_MOST_IN_A_CALL = 500

# A connection's id, and an epoch.
_Key = tuple[str, str]


class Ledger:
    """Workers note totals, and one thread sends them."""

    def __init__(
        self,
        gathering: float = GATHERING,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._gathering, self._clock = gathering, clock
        self._lock = threading.Lock()
        # By router, the last totals and the connection of each tunnel.
        self._last: dict[str, dict[str, tuple[str, model.Usage]]] = {}
        self._unsent: dict[_Key, model.Traffic] = {}
        self._due = math.inf

    def note(
        self,
        router_id: str,
        router: model.Router | None,
        totals: Mapping[str, model.Usage],
    ) -> None:
        """Take a daemon's totals, which are by tunnel."""
        last, found = self._last.pop(router_id, {}), {}
        owners = {id_: owner for id_, (owner, _) in last.items()} | {
            tunnel.id: connection.id
            for service in (router.services if router and totals else ())
            for connection in service.connections
            for tunnel in connection.per_tunnel
        }
        for id_, usage in totals.items():
            owner = owners.get(id_, id_)
            found[id_] = owner, usage
            is_new = found[id_] != last.get(id_)
            if is_new and any(dataclasses.astuple(usage.traffic)):
                # Each tunnel has its own epoch, and the server adds them.
                epoch = usage.epoch + id_.removeprefix(owner)
                self._queue((owner, epoch), usage.traffic)
        if found and router:
            self._last[router_id] = found

    def seconds_until_due(self) -> float | None:
        due = self._due
        return None if due == math.inf else max(due - self._clock(), 0)

    def send(self, server: protocols.Server) -> None:
        """Send what is due. After a failure, it becomes due again."""
        with self._lock:
            if self._clock() < self._due:
                return
            left, self._unsent, self._due = self._unsent, {}, math.inf
        try:
            while left and isinstance(server, protocols.TakesUsage):
                # A call has room for one epoch of each connection.
                some = itertools.islice(left.items(), _MOST_IN_A_CALL)
                call = {
                    id_: model.Usage(epoch, traffic)
                    for (id_, epoch), traffic in some
                }
                server.report_usage(call)
                for id_, usage in call.items():
                    del left[id_, usage.epoch]
        except Exception:
            with self._lock:
                self._unsent = left | self._unsent
                self._due = self._clock() + _AFTER_FAILURE
            raise

    def _queue(self, key: _Key, traffic: model.Traffic) -> None:
        with self._lock:
            self._unsent[key] = traffic
            self._due = min(self._due, self._clock() + self._gathering)
