"""One record for each router of the L3 agent, which the agent's hooks update.

The hooks run on Neutron's threads, so a record can change during a pass.
"""

from collections.abc import Callable
import dataclasses
import pathlib
import time

from oslo_utils import uuidutils

from neutron_vpnaas.agent import _leak_filter
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.l3 import _router_info
from neutron_vpnaas.agent.l3 import nat_exemptions
from neutron_vpnaas.privileged import namespaces

# A file with this suffix tells a restarted agent that a router has our rules,
# before the server can.
_MARKER = ".guarded"
# No hook tells us when Neutron gives up building a router, so an arrival
# counts as given up after this many seconds.
_ARRIVAL_TIMEOUT = 120.0


@dataclasses.dataclass
class Record:
    info: _router_info.RouterInfo
    leak_filter: _leak_filter.LeakFilter
    # When Neutron began to build the router or its snat namespace, or None
    # once it has finished.
    arriving_since: float | None = None
    # The namespace of the gateway, if Neutron has built that here.
    gateway: str | None = None
    # Whether Neutron got the NAT exemptions before it first wrote its rules.
    is_prepared: bool = False
    # Whether the exemptions are written. They last through Neutron's updates.
    is_exempted: bool = False
    # Whether the removal of the VPN has begun, so that it needs no exemptions.
    is_being_removed: bool = False
    # Whether keepalived has last said "primary". Neutron says so only one
    # advertisement interval later.
    is_promoted: bool = False
    # The arguments of each privileged write that is in force, by its name.
    written: dict[str, object] = dataclasses.field(default_factory=dict)


class Routers:
    def __init__(
        self,
        base: pathlib.Path,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.userspace_esp = userspace_esp
        self.exemptions = nat_exemptions.Exemptions(
            self._needs_exemptions, userspace_esp
        )
        self._base = base
        self._observe = observe
        self._clock = clock
        self._records: dict[str, Record] = {}
        # The routers that have our rules, even if no marker could be written.
        self._filtered: set[str] = set()
        # The routers with our rules whose namespaces Neutron is deleting.
        self._leaving: set[str] = set()

    def get(self, router_id: str) -> Record | None:
        return self._records.get(router_id)

    def before_processing(self, router: _router_info.RouterInfo) -> bool:
        """Say whether a namespace is arriving that may need a leak filter."""
        router_id = router.router_id
        record = self.get(router_id)
        if record is None or record.info is not router:
            leak_filter = _leak_filter.LeakFilter(
                self.userspace_esp, False, self._observe, self._clock
            )
            record = Record(router, leak_filter, self._clock())
            record.is_prepared = self.has(router_id)
            self._records[router_id] = record
            self._leaving.discard(router_id)
        elif _router_info.awaits_snat_namespace(router):
            record.arriving_since = self._clock()
        self.exemptions.prepare(router)
        return bool(record.arriving_since and router.get_ex_gw_port())

    def after_processing(self, router: _router_info.RouterInfo) -> bool:
        """Say whether the router's gateway has come to this host or left."""
        record = self.get(router.router_id)
        if record is None or record.info is not router:
            self.before_processing(router)
            record = self._records[router.router_id]
        before = record.gateway
        record.gateway = _router_info.gateway_namespace(router)
        record.arriving_since = None
        if before != record.gateway:
            record.is_exempted = False
        # Neutron may have replaced a device or a namespace, and so our rules.
        record.written.clear()
        if record.is_prepared:
            record.is_prepared = False
            if not self._needs_exemptions(router.router_id):
                # The router's VPN was removed while Neutron built the router.
                self.exemptions.apply(router)
        return before != record.gateway

    def forget(self, router_id: str) -> None:
        """Note that Neutron is about to delete the router's namespaces."""
        if self.has(router_id):
            self._leaving.add(router_id)
        self._records.pop(router_id, None)

    def is_arriving(self, router_id: str) -> bool:
        record = self.get(router_id)
        return record is not None and record.arriving_since is not None

    def is_overdue(self, arriving_since: float) -> bool:
        """Say whether Neutron seems to have given up on an arrival."""
        return self._clock() > arriving_since + _ARRIVAL_TIMEOUT

    def is_leaving(self, router_id: str) -> bool:
        return router_id in self._leaving

    def has(self, router_id: str) -> bool:
        """Say whether the router has our rules or a daemon on this host."""
        # A daemon that upstream's agent started has a folder but no marker.
        paths = (self._marker(router_id), self._base / router_id)
        return router_id in self._filtered or any(p.exists() for p in paths)

    def existing(self) -> set[str]:
        """Name the routers that have our rules."""
        found = (path.stem for path in self._base.glob(f"*{_MARKER}"))
        return self._filtered.union(filter(uuidutils.is_uuid_like, found))

    def forwarding(self) -> set[str]:
        """Name the routers that may forward packets on this host."""
        known = set(self._records.copy())
        # After the agent restarts, routers forward long before Neutron has
        # told us of them.
        return known | {
            router_id
            for router_id in self.existing() - self._leaving - known
            if namespaces.path(f"qrouter-{router_id}").exists()
        }

    def mark(self, router_id: str) -> None:
        """Note that the router is about to get our rules."""
        self._filtered.add(router_id)
        if not self._marker(router_id).exists():
            self._base.mkdir(parents=True, exist_ok=True)
            self._marker(router_id).touch()

    def unmark(self, router_id: str) -> None:
        """Note that the router has none of our rules left."""
        self._marker(router_id).unlink(missing_ok=True)
        self._filtered.discard(router_id)
        self._leaving.discard(router_id)

    def _needs_exemptions(self, router_id: str) -> bool:
        record = self.get(router_id)
        return self.has(router_id) and not (record and record.is_being_removed)

    def _marker(self, router_id: str) -> pathlib.Path:
        return self._base / f"{router_id}{_MARKER}"
