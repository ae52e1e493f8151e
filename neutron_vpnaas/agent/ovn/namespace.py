"""The OVN profile's steps, which build a namespace for each router's VPN.

The namespace has an outer port on the external network, and an inner port on
the transit network that leads to the router.
"""

import collections
from collections.abc import Callable
import dataclasses
import glob
import time

from neutron_vpnaas import model
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import _leak_filter
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.ovn import switch
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import transit

_PREFIX = "qvpn-"
_OUTER, _INNER = "vg", "vr"
_DEVICE_NAME_LENGTH = 14


@dataclasses.dataclass
class _Record:
    leak_filter: _leak_filter.LeakFilter
    userspace_esp: bool
    # What the namespace holds, or None if it has to be built again.
    built: transit.Layout | None = None
    # The OpenFlow port numbers that its two ports had when it was built.
    ofports: list[int | None] = dataclasses.field(default_factory=list)
    # The last layout, after the router and the rules that it was made from.
    last: tuple[object, transit.Layout] | None = None

    def layout(self, router: model.Router) -> transit.Layout:
        """Give what the namespace should hold."""
        given = router, self.leak_filter.rules(router, _wiring(router).mtu)
        if self.last and self.last[0] == given:
            layout = self.last[1]
        else:
            layout = self._make(*given)
        self.last = given, layout
        return layout

    def _make(
        self, router: model.Router, rules: _leak_filter.Rules
    ) -> transit.Layout:
        wiring = _wiring(router)
        hops = {each.version: str(each) for each in wiring.router_addresses}
        return {
            "outer": _link(_OUTER, wiring.gateway_port),
            "inner": _link(_INNER, wiring.transit_port),
            "mtu": wiring.mtu,
            "default_gateways": list(map(str, wiring.default_gateways)),
            "local_routes": {
                str(cidr): hops[cidr.version]
                for connection in router.enabled_connections
                for cidr in connection.traffic.local
                if cidr.version in hops
            },
            "flows": rules.flows,
            "nested": rules.nested,
            "userspace_esp": self.userspace_esp,
        }


_Records = collections.defaultdict[str, _Record]


class TransitNamespace:
    def __init__(
        self,
        ports: switch.Switch,
        userspace_esp: bool,
        observe: protocols.Observe = lambda router_id: frozenset(),
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._switch = ports
        records = _Records(
            lambda: _Record(
                _leak_filter.LeakFilter(userspace_esp, True, observe, clock),
                userspace_esp,
            )
        )
        self._records = records
        # It says whether a router must stay off the external network.
        self.is_fenced: Callable[[str], bool] = lambda router_id: False
        self._wiring = _Wiring(ports, records)
        self.steps: tuple[_steps.Step, ...] = (
            _Ports(ports, records),
            self._wiring,
        )

    def start(self, wake: protocols.Wake) -> None:
        self._switch.watch(wake)

    def role(self, router_id: str) -> protocols.Role:
        if self.is_fenced(router_id):
            return protocols.Role.STANDBY
        return protocols.Role.ACTIVE

    def disconnect_all(self) -> None:
        """Take all gateway links down at once. A pass brings each up again."""
        try:
            with _failures.as_failure("cannot take the gateway links down"):
                transit.disconnect([_PREFIX + id_ for id_ in self.existing()])
        finally:
            for record in self._records.copy().values():
                record.built = None

    def name(self, router_id: str) -> str:
        return _PREFIX + router_id

    def is_needed(self, router_id: str) -> bool:
        return True

    def follow(self, this: _steps.Pass) -> None:
        self._wiring.follow(this)

    def existing(self) -> set[str]:
        found = self._switch.router_ids() | {
            name.removeprefix(_PREFIX)
            for name in glob.glob(f"{_PREFIX}*", root_dir=namespaces.FOLDER)
        }
        return set(filter(statedir.is_router_id, found))


class _Ports:
    """Plugs the namespace's two ports into the integration bridge."""

    def __init__(self, ports: switch.Switch, records: _Records) -> None:
        self._switch = ports
        self._records = records

    def ensure(self, this: _steps.Pass) -> None:
        if this.role is protocols.Role.STANDBY:
            return
        router, wiring = this.router, _wiring(this.router)
        record, namespace = self._records[router.id], _PREFIX + router.id
        layout = record.layout(router)
        if (
            not this.recheck
            and record.built == layout
            and record.ofports == _ofports(self._switch, layout)
            and namespaces.path(namespace).exists()
        ):
            return
        record.built = None
        ports = {
            layout["outer"]["name"]: wiring.gateway_port,
            layout["inner"]["name"]: wiring.transit_port,
        }
        with _failures.as_failure("cannot build its namespace"):
            if this.recheck and self._switch.has(router.id, ports, wiring.mtu):
                ofports = _ofports(self._switch, layout)
                if transit.is_intact(namespace, layout):
                    record.built, record.ofports = layout, ofports
                    record.leak_filter.note_check()
                    return
            if not ports.keys() <= set(transit.list_links(namespace)):
                # Open vSwitch makes a lost device again only for a new port.
                self.remove(router.id)
            self._switch.plug(router.id, ports, wiring.mtu)

    def remove(self, router_id: str) -> None:
        """Remove the ports, and then the namespace that has their devices."""
        namespace = _PREFIX + router_id
        with _failures.as_failure("cannot remove its namespace"):
            links = transit.list_links(namespace)
            ours = [
                name for name in links if name.startswith((_OUTER, _INNER))
            ]
            self._switch.unplug(router_id, ours)
            transit.remove(namespace)


class _Wiring:
    """Writes the namespace's leak filter, and then its addresses and routes.

    One privileged call does both, so that nothing is forwarded unfiltered.
    """

    def __init__(self, ports: switch.Switch, records: _Records) -> None:
        self._switch = ports
        self._records = records

    def ensure(self, this: _steps.Pass) -> None:
        router, record = this.router, self._records[this.router.id]
        if this.role is protocols.Role.STANDBY:
            # An earlier pass may have crossed with the closing of the fence.
            record.built = None
            with _failures.as_failure("cannot take its gateway link down"):
                transit.disconnect([_PREFIX + router.id])
            return
        layout = record.built
        if layout is None:
            layout = record.layout(router)
            with _failures.as_failure("cannot build its namespace"):
                transit.configure(_PREFIX + router.id, layout)
            record.built = layout
            record.ofports = _ofports(self._switch, layout)
            record.leak_filter.note_check()
        gateway = self._switch.state(layout["outer"]["name"])
        this.reachable = gateway is not None and gateway.bound
        this.own_subnets = sorted(layout["local_routes"])
        this.gateway_mtu = layout["mtu"]
        versions = {each.version for each in _wiring(router).router_addresses}
        this.refused = {
            connection.id: "the router has no IPv6 link to its VPN yet"
            for connection in router.enabled_connections
            if connection.traffic.version not in versions
        }

    def follow(self, this: _steps.Pass) -> None:
        record = self._records[this.router.id]
        record.leak_filter.follow(this.router, this.outcome)
        layout = record.layout(this.router)
        if layout != record.built or record.leak_filter.is_check_due():
            was_built, record.built = record.built, None
            namespace = _PREFIX + this.router.id
            with _failures.as_failure("cannot write its leak filter"):
                if not (
                    layout == was_built
                    and transit.is_intact(namespace, layout)
                ):
                    transit.protect(namespace, layout)
            # A namespace whose build has failed still has to be built.
            record.built = layout if was_built else None
            record.leak_filter.note_check()

    def remove(self, router_id: str) -> None:
        """Forget the router. Its rules and routes go with the namespace."""
        self._records.pop(router_id, None)


def _wiring(router: model.Router) -> model.Transit:
    if router.transit is None:
        raise protocols.Failure("its VPN gateway is not known yet")
    return router.transit


def _ofports(ports: switch.Switch, layout: transit.Layout) -> list[int | None]:
    links = (layout["outer"], layout["inner"])
    states = (ports.state(link["name"]) for link in links)
    return [state.ofport if state else None for state in states]


def _link(prefix: str, port: model.Port) -> transit.Link:
    return {
        "name": (prefix + port.id)[:_DEVICE_NAME_LENGTH],
        "mac": port.mac,
        "addresses": list(map(str, port.addresses)),
    }
