"""The VPN namespaces' ports on the local Open vSwitch."""

from collections.abc import Collection
import dataclasses
import functools
from typing import Any

from ovsdbapp.backend.ovs_idl import event
from ovsdbapp.schema.open_vswitch import impl_idl

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.privileged import transit

# The columns to monitor. The others hold counters, which change all the time.
COLUMNS = {
    "Open_vSwitch": ["external_ids", "cur_cfg", "next_cfg"],
    "Bridge": ["name", "ports", "datapath_type"],
    "Port": ["name", "interfaces", "external_ids"],
    "Interface": [
        *("name", "type", "external_ids", "ofport", "mtu_request"),
        "bfd_status",
    ],
}

# This key lets us find a port whose namespace is gone, as after a reboot.
_ROUTER_KEY = "neutron-vpnaas-router"
_VETH_PREFIX = "tap"
_MOST_PORTS = 4096


@dataclasses.dataclass(frozen=True)
class PortState:
    # The OpenFlow port number, which changes when the port is made again.
    ofport: int
    # Whether OVN has bound the port to this chassis and installed its flows.
    bound: bool


class Switch:
    def __init__(
        self, api: impl_idl.OvsdbIdl, bridge: str, use_veth: bool
    ) -> None:
        self._api = api
        self._bridge = bridge
        self._use_veth = use_veth
        # By row, the name and the router of each of our ports. Neither ever
        # changes, and reading a row's columns is slow.
        self._ours: dict[object, tuple[str, str]] = {}
        # Every pass asks for states, which last until the database changes.
        self._state_at = functools.lru_cache(_MOST_PORTS)(self._read_state)

    def watch(self, wake: protocols.Wake) -> None:
        self._api.idl.events.watch_event(_InterfaceChanged(wake))

    def state(self, device: str) -> PortState | None:
        with self._api.ovsdb_connection.lock:
            return self._state_at(device, self._api.idl.change_seqno)

    def has(
        self, router_id: str, ports: dict[str, model.Port], mtu: int
    ) -> bool:
        """Say whether the switch has these ports, just as `plug` adds them."""
        for device, port in ports.items():
            row = self._interface(self._port_name(device))
            wanted = self._columns(router_id, port, mtu)
            if not (
                row
                and self.state(device)
                and (row.type, row.mtu_request) == (wanted["type"], [mtu])
                and row.external_ids.items() >= wanted["external_ids"].items()
            ):
                return False
        return True

    def plug(
        self, router_id: str, ports: dict[str, model.Port], mtu: int
    ) -> None:
        """Make these devices the router's only ports."""
        if self._use_veth:
            # The user-space datapath fills in no checksums for a veth.
            bridge = self._api.lookup("Bridge", self._bridge)
            offload = bridge.datapath_type != "netdev"
            for device in ports:
                transit.create_veth(_veth_name(device), device, mtu, offload)
        # Each transaction makes ovs-vswitchd go through all of its ports.
        if self.has(router_id, ports, mtu):
            return
        names = {self._port_name(device): ports[device] for device in ports}
        outdated = set()
        # Old ports leave in the transaction that brings the new ones, so a
        # router that has its ports needs no search through the whole switch.
        if any(self._owner(name) != router_id for name in names):
            outdated = self._ports_of(router_id) - names.keys()
        with self._api.transaction(check_error=True) as transaction:
            for name in outdated:
                transaction.add(self._api.del_port(name))
            for name, port in names.items():
                columns = self._columns(router_id, port, mtu)
                transaction.add(
                    self._api.db_set("Interface", name, **columns)
                    if self._interface(name)
                    else self._api.add_port(self._bridge, name, **columns)
                )

    def unplug(self, router_id: str, devices: Collection[str] = ()) -> None:
        """Remove the router's ports, and any that upstream's agent made."""
        names = self._ports_of(router_id) | {
            name
            for device in devices
            for name in (device, _veth_name(device))
            if self._interface(name)
        }
        if veths := [name for name in names if name.startswith(_VETH_PREFIX)]:
            transit.delete_veths(veths)
        if names:
            with self._api.transaction(check_error=True) as transaction:
                for name in names:
                    transaction.add(self._api.del_port(name))

    def router_ids(self) -> set[str]:
        return set(self._routers_by_port().values())

    def _read_state(self, device: str, version: int) -> PortState | None:
        row = self._interface(self._port_name(device))
        if row is None or not row.ofport or row.ofport[0] < 0:
            return None
        return PortState(
            row.ofport[0], row.external_ids.get("ovn-installed") == "true"
        )

    def _ports_of(self, router_id: str) -> set[str]:
        owners = self._routers_by_port()
        return {name for name in owners if owners[name] == router_id}

    def _routers_by_port(self) -> dict[str, str]:
        with self._api.ovsdb_connection.lock:
            known, self._ours = self._ours, {}
            for uuid, row in self._api.tables["Interface"].rows.items():
                if found := known.get(uuid):
                    self._ours[uuid] = found
                elif router_id := row.external_ids.get(_ROUTER_KEY):
                    self._ours[uuid] = row.name, router_id
            return dict(self._ours.values())

    def _columns(
        self, router_id: str, port: model.Port, mtu: int
    ) -> dict[str, Any]:
        return {
            "type": "" if self._use_veth else "internal",
            "mtu_request": mtu,
            "external_ids": {
                "iface-id": port.id,
                "iface-status": "active",
                "attached-mac": port.mac,
                _ROUTER_KEY: router_id,
            },
        }

    def _owner(self, name: str) -> str | None:
        row = self._interface(name)
        return row.external_ids.get(_ROUTER_KEY) if row else None

    def _interface(self, name: str) -> Any:
        return self._api.lookup("Interface", name, default=None)

    def _port_name(self, device: str) -> str:
        return _veth_name(device) if self._use_veth else device


class _InterfaceChanged(event.RowEvent):
    def __init__(self, wake: protocols.Wake) -> None:
        super().__init__((self.ROW_UPDATE, self.ROW_DELETE), "Interface", None)
        self._wake = wake

    def match_fn(self, event: str, row: Any, old: Any) -> bool:
        return _ROUTER_KEY in row.external_ids

    def run(self, event: str, row: Any, old: Any) -> None:
        self._wake(row.external_ids[_ROUTER_KEY])


def _veth_name(device: str) -> str:
    """Name a veth's end on the bridge, as Neutron's interface driver does."""
    return _VETH_PREFIX + device[2:]
