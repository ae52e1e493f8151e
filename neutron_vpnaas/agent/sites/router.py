"""The L3 profile's site: the router's own namespace, built by Neutron."""

from collections.abc import Iterator
import contextlib
import pathlib
import time

from neutron_lib import constants as neutron_constants
from oslo_utils import uuidutils

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.sites import exemptions
from neutron_vpnaas.agent.sites import flows
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import router as router_namespace

_MARKER = ".guarded"
# No hook tells us when Neutron gives up building a router.
_ARRIVAL_TIMEOUT = 120.0


class RouterSite:
    def __init__(self, base: pathlib.Path, userspace_esp: bool) -> None:
        self._base = base
        self._userspace_esp = userspace_esp
        self._exemptions = exemptions.Exemptions(self.has, userspace_esp)
        # The routers that Neutron has finished building.
        self._routers: dict[str, exemptions.RouterInfo] = {}
        # Those that it is still building, and since when.
        self._arriving: dict[str, tuple[exemptions.RouterInfo, float]] = {}
        # Those of them that have our rules among Neutron's own.
        self._prepared: set[str] = set()
        # Those whose namespaces it is about to delete.
        self._leaving: set[str] = set()
        # The namespace of each gateway that is here.
        self._gateways: dict[str, str] = {}
        self._configured: dict[str, object] = {}
        # Once written, the exemptions last through Neutron's updates.
        self._exempted: set[str] = set()

    def before_processing(self, router: exemptions.RouterInfo) -> bool:
        """Say whether a router is arriving whose gateway may be put here."""
        router_id = router.router_id
        is_new = self._routers.get(router_id) is not router
        if is_new:
            self._routers.pop(router_id, None)
            self._leaving.discard(router_id)
            self._exempted.discard(router_id)
            self._configured.pop(router_id, None)
            self._arriving[router_id] = router, time.monotonic()
            if self.has(router_id):
                self._prepared.add(router_id)
        self._exemptions.prepare(router)
        return is_new and _namespace(router) is not None

    def after_processing(self, router: exemptions.RouterInfo) -> bool:
        """Say whether the router's gateway has come to this host or left."""
        router_id = router.router_id
        before, now = self._gateways.get(router_id), _built_namespace(router)
        if now:
            self._gateways[router_id] = now
        else:
            self._gateways.pop(router_id, None)
        self._routers[router_id] = router
        self._arriving.pop(router_id, None)
        # Neutron may have made the gateway device, or the namespace, anew.
        self._configured.pop(router_id, None)
        if router_id in self._prepared:
            self._prepared.remove(router_id)
            if not self.has(router_id):
                # Its VPN was found gone in the meantime.
                self._exemptions.apply(router)
        return before != now

    def forget(self, router_id: str) -> None:
        if self.has(router_id):
            self._leaving.add(router_id)
        for known in (self._routers, self._arriving, self._gateways):
            known.pop(router_id, None)
        self._prepared.discard(router_id)

    def has(self, router_id: str) -> bool:
        # A daemon that upstream's agent started has only its folder.
        paths = (self._marker(router_id), self._base / router_id)
        return any(path.exists() for path in paths)

    def start(self, wake: protocols.Wake) -> None:
        """Nothing to watch: the L3 agent's hooks bring the news."""

    def role(self, router_id: str) -> protocols.Role:
        arrival = self._arriving.get(router_id)
        router = self._routers.get(router_id)
        if router is None:
            if arrival and time.monotonic() < arrival[1] + _ARRIVAL_TIMEOUT:
                return protocols.Role.ARRIVING
            return protocols.Role.UNKNOWN
        namespace = self._gateways.get(router_id)
        if namespace and _is_primary(router, namespace):
            return protocols.Role.ACTIVE
        return protocols.Role.STANDBY

    def ensure(self, router: model.Router) -> protocols.Placement:
        nowhere = protocols.Placement("", reachable=False)
        if arrival := self._arriving.get(router.id):
            # The guard should stand before the gateway forwards anything.
            if namespace := _built_namespace(arrival[0]):
                self._guard(router, arrival[0], namespace, role=None)
            return nowhere
        info = self._routers.get(router.id)
        namespace = self._gateways.get(router.id)
        if info is None or namespace is None:
            self.remove(router.id)
            return nowhere
        # A standby is guarded too: keepalived gives it the traffic seconds
        # before Neutron tells us.
        self._guard(router, info, namespace, self.role(router.id))
        if router.id not in self._exempted:
            self._exemptions.apply(info)
            self._exempted.add(router.id)

        def mend() -> None:
            self._configured.pop(router.id, None)
            self.ensure(router)

        return protocols.Placement(namespace, reachable=True, mend=mend)

    def remove(self, router_id: str) -> None:
        self._configured.pop(router_id, None)
        self._exempted.discard(router_id)
        if not self.has(router_id):
            return
        # A router that is leaving forwards on for a moment, so its guard is
        # left to go with the namespace.
        if router_id not in self._leaving:
            for namespace in (f"qrouter-{router_id}", f"snat-{router_id}"):
                if namespaces.path(namespace).exists():
                    with _as_failure():
                        router_namespace.clear(namespace)
        with contextlib.ExitStack() as on_error:
            self._marker(router_id).unlink(missing_ok=True)
            on_error.callback(self._marker(router_id).touch)
            if info := self._routers.get(router_id):
                self._exemptions.apply(info)
            on_error.pop_all()
        self._leaving.discard(router_id)

    def existing(self) -> set[str]:
        found = (path.stem for path in self._base.glob(f"*{_MARKER}"))
        return set(filter(uuidutils.is_uuid_like, found))

    def _marker(self, router_id: str) -> pathlib.Path:
        """It tells a restarted agent about our rules before the server can."""
        return self._base / f"{router_id}{_MARKER}"

    def _guard(
        self,
        router: model.Router,
        info: exemptions.RouterInfo,
        namespace: str,
        role: protocols.Role | None,
    ) -> None:
        """Without a role, a daemon may be running, and is left alone."""
        port = info.get_ex_gw_port()
        device = info.get_external_device_name(port["id"])
        # A disabled connection's traffic is routed like any other.
        pairs, subnets = flows.of(router, port["mtu"]), _subnets(info)
        wanted = (namespace, pairs, subnets, device, role)
        if self._configured.get(router.id) == wanted:
            return
        # Noted first, so that a hook that voids it meanwhile is heard.
        self._configured[router.id] = wanted
        with contextlib.ExitStack() as on_error, _as_failure():
            on_error.callback(self._configured.pop, router.id, None)
            self._base.mkdir(parents=True, exist_ok=True)
            self._marker(router.id).touch()
            router_namespace.protect(
                namespace, pairs, subnets, device, self._userspace_esp
            )
            if role is protocols.Role.ACTIVE and pairs:
                peers = [] if self._userspace_esp else [p[1] for p in pairs]
                router_namespace.route_peers(namespace, peers, device)
            elif role is not None:
                router_namespace.stand_down(namespace)
            on_error.pop_all()


@contextlib.contextmanager
def _as_failure() -> Iterator[None]:
    try:
        yield
    except privileged.Error as error:
        raise protocols.Failure(f"cannot guard its traffic: {error}") from None


def _is_primary(router: exemptions.RouterInfo, namespace: str) -> bool:
    state = getattr(router, "ha_state", None)
    if state != "primary":
        return state is None
    # Neutron misses a failover that happens while its agent is down.
    with contextlib.suppress(privileged.Error):
        held = router_namespace.list_addresses(namespace)
        fixed_ips = (router.get_ex_gw_port() or {}).get("fixed_ips", ())
        return any(each["ip_address"] in held for each in fixed_ips)
    return False


def _subnets(router: exemptions.RouterInfo) -> list[str]:
    return sorted(
        subnet["cidr"]
        for port in router.router.get(neutron_constants.INTERFACE_KEY, ())
        for subnet in port["subnets"]
    )


def _namespace(router: exemptions.RouterInfo) -> str | None:
    """Name the namespace that would have the router's gateway on this host."""
    if not router.get_ex_gw_port():
        return None
    if not exemptions.is_distributed(router):
        return str(router.ns_name)
    snat = getattr(router, "snat_namespace", None)
    return snat.name if snat else None


def _built_namespace(router: exemptions.RouterInfo) -> str | None:
    name = _namespace(router)
    return name if name and namespaces.path(name).exists() else None
