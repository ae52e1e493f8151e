"""The L3 profile's site: the router's own namespace, built by Neutron."""

import contextlib
import itertools
import pathlib

from oslo_utils import uuidutils

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.sites import exemptions
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import router as router_namespace

_MARKER = ".guarded"


class RouterSite:
    def __init__(self, base: pathlib.Path, userspace_esp: bool) -> None:
        self._base = base
        self._userspace_esp = userspace_esp
        self._exemptions = exemptions.Exemptions(
            lambda router_id: self._marker(router_id).exists(), userspace_esp
        )
        # The routers that Neutron has finished building.
        self._routers: dict[str, exemptions.RouterInfo] = {}
        # Those that it is still building, with our rules among its own.
        self._building: set[str] = set()
        # The namespace of each gateway that is here.
        self._gateways: dict[str, str] = {}
        self._configured: dict[str, object] = {}
        # Once written, the exemptions last through Neutron's updates.
        self._exempted: set[str] = set()

    def before_processing(self, router: exemptions.RouterInfo) -> None:
        router_id = router.router_id
        if router_id not in self._routers and self.has(router_id):
            self._building.add(router_id)
        self._exemptions.prepare(router)

    def after_processing(self, router: exemptions.RouterInfo) -> bool:
        """Say whether the router's gateway has come to this host or left."""
        router_id = router.router_id
        before, now = self._gateways.get(router_id), _namespace(router)
        if now:
            self._gateways[router_id] = now
        else:
            self._gateways.pop(router_id, None)
        self._routers[router_id] = router
        # Neutron may have made the gateway device, or the namespace, anew.
        self._configured.pop(router_id, None)
        if router_id in self._building:
            self._building.remove(router_id)
            if not self.has(router_id):
                # Its VPN was found gone in the meantime.
                self._exemptions.apply(router)
        return before != now

    def forget(self, router_id: str) -> None:
        self._routers.pop(router_id, None)
        self._gateways.pop(router_id, None)
        self._building.discard(router_id)

    def has(self, router_id: str) -> bool:
        return self._marker(router_id).exists()

    def start(self, wake: protocols.Wake) -> None:
        """Nothing to watch: the L3 agent's hooks bring the news."""

    def role(self, router_id: str) -> protocols.Role:
        router = self._routers.get(router_id)
        if router is None:
            return protocols.Role.UNKNOWN
        # An HA router's state can also be "unknown".
        is_primary = getattr(router, "ha_state", "primary") == "primary"
        if is_primary and router_id in self._gateways:
            return protocols.Role.ACTIVE
        return protocols.Role.STANDBY

    def ensure(self, router: model.Router) -> protocols.Placement:
        info = self._routers.get(router.id)
        namespace = self._gateways.get(router.id)
        if info is None or namespace is None:
            self.remove(router.id)
            return protocols.Placement("", reachable=False)
        # A disabled connection's traffic is routed like any other.
        pairs = sorted(
            {
                (str(local), str(peer))
                for connection in router.enabled_connections
                for local, peer in itertools.product(
                    connection.local.cidrs, connection.peer.cidrs
                )
            }
        )
        # A standby is guarded too: keepalived gives it the traffic seconds
        # before Neutron tells us.
        device = None
        if self.role(router.id) is protocols.Role.ACTIVE:
            device = info.get_external_device_name(info.get_ex_gw_port()["id"])
        wanted = (namespace, pairs, device)
        if self._configured.get(router.id) != wanted:
            # Noted first, so that a hook that voids it meanwhile is heard.
            self._configured[router.id] = wanted
            try:
                self._base.mkdir(parents=True, exist_ok=True)
                self._marker(router.id).touch()
                self._configure(*wanted)
                if router.id not in self._exempted:
                    self._exemptions.apply(info)
                    self._exempted.add(router.id)
            except Exception:
                self._configured.pop(router.id, None)
                raise
        return protocols.Placement(namespace, reachable=True)

    def remove(self, router_id: str) -> None:
        self._configured.pop(router_id, None)
        self._exempted.discard(router_id)
        if not self.has(router_id):
            return
        for namespace in (f"qrouter-{router_id}", f"snat-{router_id}"):
            if namespaces.path(namespace).exists():
                self._configure(namespace, [], None)
        with contextlib.ExitStack() as on_error:
            self._marker(router_id).unlink()
            on_error.callback(self._marker(router_id).touch)
            if info := self._routers.get(router_id):
                self._exemptions.apply(info)
            on_error.pop_all()

    def existing(self) -> set[str]:
        found = (path.stem for path in self._base.glob(f"*{_MARKER}"))
        return set(filter(uuidutils.is_uuid_like, found))

    def _marker(self, router_id: str) -> pathlib.Path:
        """It tells a restarted agent about our rules before the server can."""
        return self._base / f"{router_id}{_MARKER}"

    def _configure(
        self, namespace: str, pairs: list[tuple[str, str]], device: str | None
    ) -> None:
        try:
            router_namespace.configure(
                namespace, pairs, device, self._userspace_esp
            )
        except privileged.Error as error:
            raise protocols.Failure(
                f"cannot guard its traffic: {error}"
            ) from None


def _namespace(router: exemptions.RouterInfo) -> str | None:
    """Name the namespace that has the router's gateway, if it is here."""
    if not router.get_ex_gw_port():
        return None
    if not exemptions.is_distributed(router):
        return str(router.ns_name)
    snat = getattr(router, "snat_namespace", None)
    return snat.name if snat and namespaces.path(snat.name).exists() else None
