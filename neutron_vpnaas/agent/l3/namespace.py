"""The L3 profile's site: the router's own namespaces, built by Neutron."""

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import dataclasses
import pathlib
import time

from oslo_utils import uuidutils

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import _leak_filter
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.l3 import _router_info
from neutron_vpnaas.agent.l3 import nat_exemptions
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import router as router_namespace

_MARKER = ".guarded"
# No hook tells us when Neutron gives up building a router.
_ARRIVAL_TIMEOUT = 120.0


@dataclasses.dataclass
class _Router:
    info: nat_exemptions.RouterInfo
    leak_filter: _leak_filter.LeakFilter
    # Set while Neutron is building the router, or its snat namespace.
    arriving_since: float | None = None
    # The namespace of the gateway, if Neutron has built that here.
    gateway: str | None = None
    # As last read. It is UNKNOWN if the read failed.
    role: protocols.Role | None = None
    # Whether Neutron got our exemptions before it first wrote its rules.
    is_prepared: bool = False
    # Once written, the exemptions last through Neutron's updates.
    exempted_at: float = float("-inf")
    # What each step last wrote, by the step's name.
    written: dict[str, object] = dataclasses.field(default_factory=dict)


class RouterSite:
    def __init__(
        self,
        base: pathlib.Path,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._observe = observe
        self._clock = clock
        self._base = base
        self._userspace_esp = userspace_esp
        self._exemptions = nat_exemptions.Exemptions(self.has, userspace_esp)
        self._routers: dict[str, _Router] = {}
        # The routers that have our rules, even if no marker could be written.
        self._filtered: set[str] = set()
        # Those of them whose namespaces Neutron is about to delete.
        self._leaving: set[str] = set()

    def before_processing(self, router: nat_exemptions.RouterInfo) -> bool:
        """Say whether a namespace is arriving that may need a leak filter."""
        router_id = router.router_id
        known = self._routers.get(router_id)
        if known is None or known.info is not router:
            leak_filter = _leak_filter.LeakFilter(
                self._userspace_esp, False, self._observe, self._clock
            )
            known = _Router(router, leak_filter, self._clock())
            known.is_prepared = self.has(router_id)
            self._routers[router_id] = known
            self._leaving.discard(router_id)
        elif _router_info.awaits_snat_namespace(router):
            known.arriving_since = self._clock()
        self._exemptions.prepare(router)
        return bool(known.arriving_since and router.get_ex_gw_port())

    def is_arriving(self, router_id: str) -> bool:
        known = self._routers.get(router_id)
        return known is not None and known.arriving_since is not None

    def after_processing(self, router: nat_exemptions.RouterInfo) -> bool:
        """Say whether the router's gateway has come to this host or left."""
        known = self._routers.get(router.router_id)
        if known is None or known.info is not router:
            self.before_processing(router)
            known = self._routers[router.router_id]
        before = known.gateway
        known.gateway = _router_info.gateway_namespace(router)
        known.arriving_since = known.role = None
        if before != known.gateway:
            known.exempted_at = float("-inf")
        # Neutron may have made a device, or a namespace, anew.
        known.written.clear()
        if known.is_prepared:
            known.is_prepared = False
            if not self.has(router.router_id):
                # Its VPN was found gone in the meantime.
                self._exemptions.apply(router)
        return before != known.gateway

    def forget(self, router_id: str) -> None:
        if self.has(router_id):
            self._leaving.add(router_id)
        self._routers.pop(router_id, None)

    def has(self, router_id: str) -> bool:
        # A daemon that upstream's agent started has only its folder.
        paths = (self._marker(router_id), self._base / router_id)
        return router_id in self._filtered or any(p.exists() for p in paths)

    def forwarding(self) -> set[str]:
        """Name the routers that may forward packets on this host."""
        known = set(self._routers.copy())
        # After a restart, they forward long before Neutron tells us of them.
        return known | {
            router_id
            for router_id in self.existing() - self._leaving - known
            if namespaces.path(f"qrouter-{router_id}").exists()
        }

    def start(self, wake: protocols.Wake) -> None:
        """Nothing to watch: the L3 agent's hooks bring the news."""

    def role(self, router_id: str) -> protocols.Role:
        known = self._routers.get(router_id)
        if known is None:
            return protocols.Role.UNKNOWN
        if since := known.arriving_since:
            is_late = self._clock() > since + _ARRIVAL_TIMEOUT
            return (
                protocols.Role.UNKNOWN if is_late else protocols.Role.ARRIVING
            )
        try:
            is_active = known.gateway and _is_primary(
                known.info, known.gateway
            )
        except Exception:
            known.role = protocols.Role.UNKNOWN
            raise
        role = protocols.Role.ACTIVE if is_active else protocols.Role.STANDBY
        known.role = role
        return role

    def ensure(self, router: model.Router) -> protocols.Placement:
        """Act in the role that was last read, so that a pass has only one."""
        nowhere = protocols.Placement("", reachable=False)
        known = self._routers.get(router.id)
        if known is None:
            return nowhere
        if known.arriving_since:
            self._filter(router, known)
            return nowhere
        namespace = known.gateway
        if not (namespace or _router_info.distributed_namespace(known.info)):
            self.remove(router.id)
            return nowhere
        # A standby is filtered too: keepalived gives it the traffic seconds
        # before Neutron tells us.
        self._filter(router, known)
        if namespace is None:
            return nowhere
        self._exempt(known)
        self._prepare_for_role(router, known, namespace)

        def mend() -> None:
            known.written.clear()
            self.ensure(router)

        def follow(outcome: protocols.Outcome) -> None:
            known.leak_filter.follow(router, outcome)
            self._filter(router, known)

        return protocols.Placement(namespace, True, mend=mend, follow=follow)

    def remove(self, router_id: str) -> None:
        known = self._routers.get(router_id)
        if known:
            known.written.clear()
            known.exempted_at = float("-inf")
        if not self.has(router_id):
            return
        # A router that is leaving forwards on for a moment, so its leak
        # filter is left to go with the namespace.
        if router_id not in self._leaving:
            for namespace in (f"qrouter-{router_id}", f"snat-{router_id}"):
                if namespaces.path(namespace).exists():
                    with _as_failure("remove its leak filter"):
                        router_namespace.clear(namespace)
        with contextlib.ExitStack() as on_error:
            self._marker(router_id).unlink(missing_ok=True)
            self._filtered.discard(router_id)
            on_error.callback(self._mark, router_id)
            if known and not known.arriving_since:
                self._exemptions.apply(known.info)
            on_error.pop_all()
        self._leaving.discard(router_id)

    def existing(self) -> set[str]:
        found = (path.stem for path in self._base.glob(f"*{_MARKER}"))
        return self._filtered.union(filter(uuidutils.is_uuid_like, found))

    def _marker(self, router_id: str) -> pathlib.Path:
        """It tells a restarted agent about our rules before the server can."""
        return self._base / f"{router_id}{_MARKER}"

    def _mark(self, router_id: str) -> None:
        self._filtered.add(router_id)
        if not self._marker(router_id).exists():
            self._base.mkdir(parents=True, exist_ok=True)
            self._marker(router_id).touch()

    def _filter(self, router: model.Router, known: _Router) -> None:
        """Write the leak filter into each namespace that is there."""
        port = known.info.get_ex_gw_port()
        if not port:
            return
        if known.leak_filter.is_check_due():
            known.leak_filter.note_check()
            for step in ("gateway", "distributed", "routes"):
                known.written.pop(step, None)
        has_daemon = known.role is not protocols.Role.STANDBY
        rules = known.leak_filter.rules(router, port["mtu"], has_daemon)
        # No step may keep another from running, even if the disk is full.
        with contextlib.ExitStack() as steps:
            steps.callback(self._filter_distributed, known, rules)
            steps.callback(self._filter_gateway, known, rules, port["id"])
            self._mark(router.id)

    def _filter_gateway(
        self, known: _Router, rules: _leak_filter.Rules, port_id: str
    ) -> None:
        info = known.info
        if namespace := _router_info.gateway_namespace(info):
            _write(
                known,
                "gateway",
                router_namespace.protect,
                namespace,
                rules.flows,
                _router_info.subnets(info),
                info.get_external_device_name(port_id),
                self._userspace_esp,
                rules.nested,
                _router_info.gateway_addresses(info),
            )

    def _filter_distributed(
        self, known: _Router, rules: _leak_filter.Rules
    ) -> None:
        if namespace := _router_info.distributed_namespace(known.info):
            _write(
                known,
                "distributed",
                router_namespace.send_to_gateway,
                namespace,
                rules.flows,
                _router_info.subnets(known.info),
                _router_info.snat_next_hops(known.info),
            )

    def _exempt(self, known: _Router) -> None:
        now = self._clock()
        if now - known.exempted_at >= _leak_filter.RECHECK_AFTER:
            self._exemptions.apply(known.info)
            known.exempted_at = now

    def _prepare_for_role(
        self, router: model.Router, known: _Router, namespace: str
    ) -> None:
        role = known.role or self.role(router.id)
        connections = router.enabled_connections
        if role is protocols.Role.ACTIVE and connections:
            known.written.pop("standby", None)
            peers = {str(cidr) for c in connections for cidr in c.traffic.peer}
            port_id = known.info.get_ex_gw_port()["id"]
            _write(
                known,
                "routes",
                router_namespace.route_peers,
                namespace,
                [] if self._userspace_esp else sorted(peers),
                known.info.get_external_device_name(port_id),
            )
        elif role in (protocols.Role.ACTIVE, protocols.Role.STANDBY):
            known.written.pop("routes", None)
            _write(known, "standby", router_namespace.stand_down, namespace)


def _write(
    known: _Router, step: str, write: Callable[..., None], *arguments: object
) -> None:
    """Make a privileged call, unless the step's last one was the same."""
    if known.written.get(step) == arguments:
        return
    # This is noted first, so that a hook that voids it meanwhile is heard.
    known.written[step] = arguments
    with contextlib.ExitStack() as on_error, _as_failure("guard its traffic"):
        on_error.callback(known.written.pop, step, None)
        write(*arguments)
        on_error.pop_all()


@contextlib.contextmanager
def _as_failure(action: str) -> Iterator[None]:
    try:
        yield
    except privileged.Error as error:
        raise protocols.Failure(f"cannot {action}: {error}") from None


def _is_primary(router: nat_exemptions.RouterInfo, namespace: str) -> bool:
    state = getattr(router, "ha_state", None)
    if state != "primary":
        return state is None
    # Neutron misses a failover that happens while its agent is down.
    with _as_failure("read its HA role"):
        held = router_namespace.list_addresses(namespace)
    return not set(held).isdisjoint(_router_info.gateway_addresses(router))
