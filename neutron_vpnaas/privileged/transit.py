"""Building and removing the VPN namespace of an OVN router."""

from collections.abc import Mapping
from collections.abc import Sequence
import ipaddress
import os
import socket
from typing import Any
from typing import NotRequired
from typing import TypedDict

import pyroute2
from pyroute2.netlink.rtnl import ifaddrmsg
from pyroute2.netlink.rtnl import rt_proto
from pyroute2.netlink.rtnl import rt_scope

from neutron_vpnaas import constants
from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import _names
from neutron_vpnaas.privileged import _stamps
from neutron_vpnaas.privileged import leak_filter
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import rules
from neutron_vpnaas.privileged import xfrm

_NAMESPACE_PREFIX = "qvpn-"
_OUTER_PREFIX = "vg"
_LINK_PREFIXES = (_OUTER_PREFIX, "vr")
# With ovs_use_veth, this starts the name of the end that is on the bridge.
_VETH_PREFIX = "tap"
_STATIC = rt_proto["static"]
# Upstream's agent uses the same metric, so its routes are kept as they are.
_LOCAL_ROUTE_METRIC = 100


class Link(TypedDict):
    name: str
    mac: str
    addresses: Sequence[str]


class Layout(TypedDict):
    outer: Link
    inner: Link
    mtu: int
    default_gateways: Sequence[str]
    # The next hop, by local subnet.
    local_routes: Mapping[str, str]
    flows: Sequence[tuple[str, str, int]]
    userspace_esp: bool
    # The rows are described in the module `leak_filter`.
    nested: NotRequired[Sequence[Sequence[Any]]]


@privileged.context.entrypoint
def create_veth(outside: str, inside: str, mtu: int, offload: bool) -> None:
    """Make a pair for ovs_use_veth; configure() moves its inner end."""
    _names.require(outside, _VETH_PREFIX)
    _names.require(inside, *_LINK_PREFIXES)
    with pyroute2.IPRoute() as route:
        if not route.link_lookup(ifname=outside):
            route.link("add", ifname=outside, kind="veth", peer=inside)
            if not offload:
                namespaces.run("ethtool", "-K", inside, "tx", "off")
        namespaces.set_sysctl(f"ipv6/conf/{outside}/disable_ipv6", 1)
        route.link("set", index=_index(route, outside), mtu=mtu, state="up")


@privileged.context.entrypoint
def join(first: str, second: str, links: Sequence[str]) -> None:
    """Make two namespaces, with a veth pair of each name between them."""
    for link in links:
        _names.require(link, *_LINK_PREFIXES)
    for namespace in (first, second):
        _names.require(namespace, _NAMESPACE_PREFIX)
    namespaces.run(
        *("ip", "-batch", "-"),
        lines=[f"netns add {namespace}" for namespace in (first, second)]
        + [
            f"link add name {link} netns {first} type veth "
            f"peer name {link} netns {second}"
            for link in links
        ],
    )


@privileged.context.entrypoint
def delete_veths(names: Sequence[str]) -> None:
    for name in names:
        _names.require(name, _VETH_PREFIX)
    _delete_links(names)


@privileged.context.entrypoint
def configure(namespace: str, layout: Layout) -> None:
    """Make the namespace if it is missing, and give it this layout."""
    _require_ours(namespace, layout)
    if not namespaces.path(namespace).exists():
        namespaces.run("ip", "netns", "add", namespace)
    for link in (layout["outer"], layout["inner"]):
        _move_in(namespace, link["name"])

    def work() -> None:
        with _stamps.checking(namespace, layout):
            _configure(layout)

    namespaces.inside(namespace, work)


@privileged.context.entrypoint
def is_intact(namespace: str, layout: Layout) -> bool:
    """Say cheaply whether configure() is known to have nothing to do."""
    _require_ours(namespace, layout)
    return (
        # Without tunnels it flushes the SAs, which no stamp covers.
        bool(layout["local_routes"])
        and not _is_here(layout["outer"]["name"])
        and not _is_here(layout["inner"]["name"])
        and os.path.ismount(namespaces.path(namespace))
        and namespaces.inside(
            namespace, lambda: _stamps.holds(namespace, layout)
        )
    )


@privileged.context.entrypoint
def protect(namespace: str, layout: Layout) -> None:
    """Do the part of configure() that concerns the leak filter."""
    _require_ours(namespace, layout)
    namespaces.inside(namespace, lambda: _protect(layout))


@privileged.context.entrypoint
def disconnect(names: Sequence[str]) -> None:
    """Take the outer link of these namespaces down, until configure()."""
    errors = []
    for namespace in names:
        _names.require(namespace, _NAMESPACE_PREFIX)
        try:
            namespaces.inside(namespace, _take_outer_link_down)
        except privileged.Error as error:
            if os.path.ismount(namespaces.path(namespace)):
                errors.append(str(error))
    if errors:
        raise privileged.Error("; ".join(errors))


@privileged.context.entrypoint
def list_links(namespace: str) -> list[str]:
    def names() -> list[str]:
        return [name for _, name in socket.if_nameindex()]

    _names.require(namespace, _NAMESPACE_PREFIX)
    if not os.path.ismount(namespaces.path(namespace)):
        return []
    return namespaces.inside(namespace, names)


@privileged.context.entrypoint
def remove(namespace: str) -> None:
    _names.require(namespace, _NAMESPACE_PREFIX)
    if namespaces.path(namespace).exists():
        namespaces.run("ip", "netns", "delete", namespace)
    _stamps.remove(namespace)


def _require_ours(namespace: str, layout: Layout) -> None:
    _names.require(namespace, _NAMESPACE_PREFIX)
    for link in (layout["outer"], layout["inner"]):
        _names.require(link["name"], *_LINK_PREFIXES)


def _delete_links(names: Sequence[str]) -> None:
    with pyroute2.IPRoute() as route:
        for name in names:
            for index in route.link_lookup(ifname=name):
                route.link("del", index=index)


def _take_outer_link_down() -> None:
    with pyroute2.IPRoute() as route:
        for index, name in socket.if_nameindex():
            if name.startswith(_OUTER_PREFIX):
                route.link("set", index=index, state="down")


def _is_here(device: str) -> bool:
    try:
        return bool(socket.if_nametoindex(device))
    except OSError:
        return False


def _move_in(namespace: str, name: str) -> None:
    if not _is_here(name):
        return
    with pyroute2.IPRoute() as route:
        for index in route.link_lookup(ifname=name):
            # A restarted ovs-vswitchd makes its devices again in the host's
            # namespace. The old device of that name has to go first.
            namespaces.inside(namespace, lambda: _delete_links([name]))
            with namespaces.path(namespace).open() as handle:
                route.link("set", index=index, net_ns_fd=handle.fileno())


def _configure(layout: Layout) -> None:
    outer, inner = layout["outer"], layout["inner"]
    has_ipv6 = any(":" in cidr for cidr in layout["local_routes"])
    # A new namespace copies the host's reverse-path filter, which would drop
    # decrypted packets.
    namespaces.set_sysctl("ipv4/conf/all/rp_filter", 0)
    namespaces.set_sysctl("ipv4/conf/default/rp_filter", 0)
    with pyroute2.IPRoute() as route:
        outer_index = _index(route, outer["name"])
        inner_index = _index(route, inner["name"])
        # The leak filter is in place before anything can be forwarded.
        _protect(layout)
        _set_loopback(route, layout)
        _set_link(route, outer_index, outer, layout["mtu"])
        _set_link(route, inner_index, inner, layout["mtu"])
        _set_default_routes(
            route, outer_index, layout["default_gateways"], has_ipv6
        )
        _set_local_routes(route, inner_index, layout["local_routes"])
    namespaces.set_sysctl("ipv4/ip_forward", 1)
    namespaces.set_sysctl("ipv6/conf/all/forwarding", int(has_ipv6))
    if not layout["local_routes"]:
        # No tunnel runs here, and a killed daemon may have left its SAs.
        xfrm.flush_daemon_state()


def _protect(layout: Layout) -> None:
    outer = layout["outer"]
    leak_filter.write_on_transit(
        leak_filter.read_flows(layout["flows"]),
        outer["name"],
        layout["userspace_esp"],
        layout.get("nested", ()),
        [address.partition("/")[0] for address in outer["addresses"]],
    )


def _set_link(
    route: pyroute2.IPRoute, index: int, link: Link, mtu: int
) -> None:
    namespaces.set_sysctl(f"ipv6/conf/{link['name']}/accept_ra", 0)
    namespaces.set_sysctl(f"ipv6/conf/{link['name']}/accept_dad", 0)
    (current,) = route.get_links(index)
    # Setting a MAC address, even the same one, flushes the neighbour table.
    if current.get("address") != link["mac"]:
        route.link("set", index=index, address=link["mac"])
    route.link("set", index=index, mtu=mtu, state="up")
    _set_addresses(route, index, link["addresses"])


def _set_loopback(route: pyroute2.IPRoute, layout: Layout) -> None:
    index = _index(route, "lo")
    route.link("set", index=index, state="up")
    # kernel-libipsec refuses a subnet in which we have no address. We take
    # the subnet's network address, since no host has that.
    cidrs = layout["local_routes"] if layout["userspace_esp"] else ()
    _set_addresses(route, index, [cidr.partition("/")[0] for cidr in cidrs])


def _set_addresses(
    route: pyroute2.IPRoute, index: int, addresses: Sequence[str]
) -> None:
    wanted = set(map(ipaddress.ip_interface, addresses))
    present = {
        ipaddress.ip_interface((found.get("address"), found["prefixlen"]))
        for found in route.get_addr(index=index)
        if found["scope"] == rt_scope["universe"]
    }
    # Old addresses are deleted first. A new one in the same subnet would be
    # secondary, and the kernel would delete it with the old one.
    for command, changes in (
        ("del", present - wanted),
        ("add", wanted - present),
    ):
        for address in changes:
            route.addr(
                command,
                index=index,
                address=str(address.ip),
                prefixlen=address.network.prefixlen,
                flags=ifaddrmsg.IFA_F_NODAD,
            )


def _set_default_routes(
    route: pyroute2.IPRoute,
    index: int,
    gateways: Sequence[str],
    has_ipv6: bool,
) -> None:
    # The kernel routes a packet before it encrypts it, so subnets need a
    # default route even when no gateway has their IP version.
    hops: dict[str, dict[str, Any]] = {
        constants.ANYWHERE[4]: {"scope": "link"}
    }
    if has_ipv6:
        hops[constants.ANYWHERE[6]] = {}
    for gateway in gateways:
        anywhere = constants.ANYWHERE[6 if ":" in gateway else 4]
        # Neutron allows a gateway outside its subnet.
        hops[anywhere] = {"gateway": gateway, "flags": ["onlink"]}
    for anywhere, hop in hops.items():
        route.route("replace", dst=anywhere, oif=index, proto=_STATIC, **hop)


def _set_local_routes(
    route: pyroute2.IPRoute, index: int, hops: Mapping[str, str]
) -> None:
    present = {
        (f"{found.get('dst')}/{found['dst_len']}", found.get("gateway"))
        for version in rules.ip_versions()
        for found in route.get_routes(
            family=rules.FAMILIES[version], oif=index
        )
        if found["proto"] == _STATIC and found["table"] == rules.MAIN_TABLE
    }
    for command, changes in (
        ("del", present - hops.items()),
        ("add", hops.items() - present),
    ):
        for cidr, hop in changes:
            route.route(
                command,
                dst=cidr,
                oif=index,
                gateway=hop,
                proto=_STATIC,
                priority=_LOCAL_ROUTE_METRIC,
            )


def _index(route: pyroute2.IPRoute, name: str) -> int:
    for index in route.link_lookup(ifname=name):
        return int(index)
    raise privileged.Error(f"there is no device {name}")
