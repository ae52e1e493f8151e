"""The devices, routes and filter of a router's route-based connections."""

from collections.abc import Collection
from collections.abc import Iterator
import contextlib
import errno
import ipaddress
import socket

import pyroute2
from pyroute2.netlink.rtnl import ifaddrmsg
from pyroute2.netlink.rtnl import rt_scope

from neutron_vpnaas import constants
from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import _names
from neutron_vpnaas.privileged import _route_tables
from neutron_vpnaas.privileged import _routed_chains
from neutron_vpnaas.privileged import _routed_layout
from neutron_vpnaas.privileged import _routed_rules
from neutron_vpnaas.privileged import _routed_tables
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import netfilter
from neutron_vpnaas.privileged import rules

Layout = _routed_layout.Layout
EMPTY = _routed_layout.EMPTY

_PREFIX = constants.TUNNEL_DEVICE_PREFIX
_USERSPACE = constants.USERSPACE_ESP_DEVICE
_HOOKS = (
    ("OUTPUT", _routed_chains.SOURCES, _routed_chains.by_source),
    ("INPUT", _routed_chains.SERVICES, _routed_chains.by_service),
    ("PREROUTING", _routed_chains.ADDRESSES, _routed_chains.by_address),
)
_LOOSE = 2
_HASH_WITH_PORTS = 1


@privileged.context.entrypoint
def probe_xfrm_interfaces() -> str | None:
    """Say why the kernel refuses an XFRM interface, or None if it does not."""
    try:
        # The namespace, and the interface in it, end with the command.
        namespaces.run(
            *("unshare", "--net", "ip", "link", "add", "name", _PREFIX),
            *("type", "xfrm", "dev", "lo", "if_id", "1"),
        )
    except privileged.Error as error:
        return str(error)
    return None


@privileged.context.entrypoint
def prepare(namespace: str, layout: Layout) -> None:
    """Write all that must be in place before the tunnels have SAs."""
    _require_ours(layout)

    def work() -> None:
        _set_filter(layout)
        _set_sysctls(layout)
        with pyroute2.IPRoute() as route:
            _set_rules(route, layout)
            _set_interfaces(route, layout)

    namespaces.inside(namespace, work)


@privileged.context.entrypoint
def use(namespace: str, layout: Layout, devices: Collection[str]) -> None:
    """Let these tunnels carry traffic, and no others.

    The others lose their inside addresses, which ends their BGP sessions.
    """
    _require_ours(layout)

    def work() -> None:
        with pyroute2.IPRoute() as route:
            for connection in layout["connections"]:
                _use(route, connection, devices)

    namespaces.inside(namespace, work)


@privileged.context.entrypoint
def clear(namespace: str) -> None:
    """Remove it all, the filter last. The routes go with their devices."""

    def work() -> None:
        with pyroute2.IPRoute() as route:
            _set_interfaces(route, EMPTY)
            if index := _indexes().get(_USERSPACE):
                _set_inside(route, index, ())
            _set_rules(route, EMPTY)
        _set_filter(EMPTY)

    namespaces.inside(namespace, work)


def _require_ours(layout: Layout) -> None:
    for connection in layout["connections"]:
        for tunnel in connection["tunnels"]:
            _names.require(tunnel["device"], _PREFIX, _USERSPACE)


def _set_filter(layout: Layout) -> None:
    for version in rules.ip_versions():
        netfilter.set_hooks(
            version,
            [
                (hook, first, build(version, layout))
                for hook, first, build in _HOOKS
            ],
        )


def _set_sysctls(layout: Layout) -> None:
    # A tenant chooses the inside addresses, so ARP must never show them on the
    # external network. Neutron gives its routers the same two values.
    namespaces.set_sysctl("ipv4/conf/all/arp_ignore", 1)
    namespaces.set_sysctl("ipv4/conf/all/arp_announce", 2)
    for connection in layout["connections"]:
        if connection["multipath"]:
            namespaces.set_sysctl(
                f"ipv{connection['ip_version']}/fib_multipath_hash_policy",
                _HASH_WITH_PORTS,
            )


def _set_rules(route: pyroute2.IPRoute, layout: Layout) -> None:
    for version in rules.ip_versions():
        wanted = _routed_rules.build(version, layout)
        present = rules.listed(route, version, _routed_rules.is_ours)
        if not (wanted or present):
            continue
        tables = _route_tables.listed(version)
        during, after = _routed_tables.stages(version, layout, tables)
        _set_tables(version, tables, during)
        for command, rule in _routed_rules.changes(present, wanted):
            rules.change(route, command, [rule])
        _set_tables(version, during, after)


def _set_tables(
    version: int, present: _route_tables.Tables, wanted: _route_tables.Tables
) -> None:
    if lines := list(_routed_tables.commands(present, wanted)):
        namespaces.run("ip", f"-{version}", "-batch", "-", lines=lines)


def _set_interfaces(route: pyroute2.IPRoute, layout: Layout) -> None:
    wanted = {
        tunnel["device"]: tunnel
        for connection in layout["connections"]
        for tunnel in connection["tunnels"]
        if tunnel["device"] != _USERSPACE
    }
    present = _indexes()
    for name, index in present.items():
        if name.startswith(_PREFIX) and name not in wanted:
            route.link("del", index=index)
    for name, tunnel in wanted.items():
        if name not in present:
            route.link(
                "add",
                ifname=name,
                kind="xfrm",
                xfrm_link=present["lo"],
                xfrm_if_id=tunnel["interface_id"],
            )
        index = socket.if_nametoindex(name)
        route.link("set", index=index, mtu=tunnel["mtu"], state="up")


def _use(
    route: pyroute2.IPRoute,
    connection: _routed_layout.Connection,
    devices: Collection[str],
) -> None:
    indexes, in_use = _indexes(), []
    for tunnel in connection["tunnels"]:
        name = tunnel["device"]
        if name not in indexes:
            if name in devices:
                raise privileged.Error(f"there is no device {name}")
            continue
        # A reply may come through the other tunnel.
        namespaces.set_sysctl(f"ipv4/conf/{name}/rp_filter", _LOOSE)
        inside = tunnel["inside"] if name in devices else ()
        _set_inside(route, indexes[name], inside)
        in_use += [indexes[name]] * (name in devices)
    if connection["has_bgp"]:
        return
    table = connection["table"]
    for cidr in connection["peer"]:
        if in_use:
            route.route("replace", dst=cidr, table=table, oif=in_use[0])
        else:
            with _ignoring(errno.ESRCH):
                route.route("del", dst=cidr, table=table, scope="nowhere")


def _set_inside(
    route: pyroute2.IPRoute, index: int, inside: Collection[str]
) -> None:
    """Give the device this local address and peer, and no other."""
    wanted = {tuple(map(ipaddress.ip_address, inside))} - {()}
    present = {
        (ipaddress.ip_address(local or peer), ipaddress.ip_address(peer))
        for found in route.get_addr(index=index)
        if found["scope"] == rt_scope["universe"]
        for local, peer in [(found.get("local"), found.get("address"))]
    }
    for command, changes in (
        ("del", present - wanted),
        ("add", wanted - present),
    ):
        for near, far in changes:
            route.addr(
                command,
                index=index,
                local=str(near),
                address=str(far),
                prefixlen=far.max_prefixlen,
                flags=ifaddrmsg.IFA_F_NODAD,
            )


def _indexes() -> dict[str, int]:
    return {name: index for index, name in socket.if_nameindex()}


@contextlib.contextmanager
def _ignoring(code: int) -> Iterator[None]:
    try:
        yield
    except pyroute2.NetlinkError as error:
        if error.code != code:
            raise
