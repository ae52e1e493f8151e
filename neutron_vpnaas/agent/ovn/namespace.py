"""The OVN profile's site: a namespace between the router and the outside."""

import dataclasses
import time

from oslo_utils import uuidutils

from neutron_vpnaas import model
from neutron_vpnaas import privileged
from neutron_vpnaas.agent import _leak_filter
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.ovn import switch
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import transit

_PREFIX = "qvpn-"
_OUTER, _INNER = "vg", "vr"
_DEVICE_NAME_LENGTH = 14


@dataclasses.dataclass(frozen=True)
class _Built:
    layout: transit.Layout
    ofports: list[int | None]
    at: float


class TransitSite:
    def __init__(
        self,
        ports: switch.Switch,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
    ) -> None:
        self._observe = observe
        self._switch = ports
        self._userspace_esp = userspace_esp
        self._built: dict[str, _Built] = {}
        self._filters: dict[str, _leak_filter.LeakFilter] = {}

    def start(self, wake: protocols.Wake) -> None:
        self._switch.watch(wake)

    def role(self, router_id: str) -> protocols.Role:
        return protocols.Role.ACTIVE

    def ensure(self, router: model.Router) -> protocols.Placement:
        if router.transit is None:
            raise protocols.Failure("its VPN gateway is not known yet")
        wiring = router.transit
        leak_filter = self._filters.setdefault(
            router.id,
            _leak_filter.LeakFilter(self._userspace_esp, True, self._observe),
        )
        layout = self._layout(router, wiring, leak_filter)
        if not self._is_built(router.id, layout):
            self._build(router.id, wiring, layout)
            leak_filter.note_check()

        def follow(outcome: protocols.Outcome) -> None:
            leak_filter.follow(router, outcome)
            now = self._layout(router, wiring, leak_filter)
            if now != layout or leak_filter.is_check_due():
                self._protect(router.id, now)
                leak_filter.note_check()

        gateway = self._switch.state(layout["outer"]["name"])
        versions = {each.version for each in wiring.router_addresses}
        return protocols.Placement(
            namespace=_PREFIX + router.id,
            reachable=gateway is not None and gateway.bound,
            refused={
                connection.id: "the router has no IPv6 link to its VPN yet"
                for connection in router.enabled_connections
                if connection.traffic.version not in versions
            },
            follow=follow,
        )

    def remove(self, router_id: str) -> None:
        self._filters.pop(router_id, None)
        self._tear_down(router_id)

    def _tear_down(self, router_id: str) -> None:
        self._built.pop(router_id, None)
        namespace = _PREFIX + router_id
        self._switch.unplug(
            router_id,
            [
                device
                for device in transit.list_links(namespace)
                if device.startswith((_OUTER, _INNER))
            ],
        )
        transit.remove(namespace)

    def existing(self) -> set[str]:
        found = self._switch.router_ids() | {
            path.name.removeprefix(_PREFIX)
            for path in namespaces.FOLDER.glob(f"{_PREFIX}*")
        }
        return set(filter(uuidutils.is_uuid_like, found))

    def _layout(
        self,
        router: model.Router,
        wiring: model.Transit,
        leak_filter: _leak_filter.LeakFilter,
    ) -> transit.Layout:
        rules = leak_filter.rules(router, wiring.mtu)
        hops = {each.version: str(each) for each in wiring.router_addresses}
        local_routes = {
            str(cidr): hops[cidr.version]
            for connection in router.enabled_connections
            for cidr in connection.traffic.local
            if cidr.version in hops
        }
        return {
            "outer": _link(_OUTER, wiring.gateway_port),
            "inner": _link(_INNER, wiring.transit_port),
            "mtu": wiring.mtu,
            "default_gateways": list(map(str, wiring.default_gateways)),
            "local_routes": local_routes,
            "flows": rules.flows,
            "nested": rules.nested,
            "userspace_esp": self._userspace_esp,
        }

    def _is_built(self, router_id: str, layout: transit.Layout) -> bool:
        built = self._built.get(router_id)
        return (
            built is not None
            and built.layout == layout
            and built.ofports == self._ofports(layout)
            and time.monotonic() - built.at < _leak_filter.RECHECK_AFTER
            and namespaces.path(_PREFIX + router_id).exists()
        )

    def _build(
        self, router_id: str, wiring: model.Transit, layout: transit.Layout
    ) -> None:
        self._built.pop(router_id, None)
        namespace = _PREFIX + router_id
        ports = {
            layout["outer"]["name"]: wiring.gateway_port,
            layout["inner"]["name"]: wiring.transit_port,
        }
        try:
            if not ports.keys() <= set(transit.list_links(namespace)):
                # Ports that have lost their devices get none back.
                self._tear_down(router_id)
            self._switch.plug(router_id, ports, wiring.mtu)
            transit.configure(namespace, layout)
        except privileged.Error as error:
            raise protocols.Failure(
                f"cannot build its namespace: {error}"
            ) from None
        self._built[router_id] = _Built(
            layout, self._ofports(layout), time.monotonic()
        )

    def _protect(self, router_id: str, layout: transit.Layout) -> None:
        # After a failure, the next pass builds everything again.
        built = self._built.pop(router_id)
        try:
            transit.protect(_PREFIX + router_id, layout)
        except privileged.Error as error:
            raise protocols.Failure(
                f"cannot guard its traffic: {error}"
            ) from None
        self._built[router_id] = dataclasses.replace(built, layout=layout)

    def _ofports(self, layout: transit.Layout) -> list[int | None]:
        states = (
            self._switch.state(link["name"])
            for link in (layout["outer"], layout["inner"])
        )
        return [state.ofport if state else None for state in states]


def _link(prefix: str, port: model.Port) -> transit.Link:
    return {
        "name": (prefix + port.id)[:_DEVICE_NAME_LENGTH],
        "mac": port.mac,
        "addresses": list(map(str, port.addresses)),
    }
