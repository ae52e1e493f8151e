"""Keeping a VPN namespace from forwarding anything in clear.

The guard denies by default and needs no daemon, so it also holds while a
daemon restarts, and for routes that the agent has not heard of yet. All of
this runs inside the namespace.
"""

from collections.abc import Sequence
import contextlib
import errno
import ipaddress
import socket
from typing import Any

import pyroute2

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import namespaces

# The lower number wins, and the daemons' policies stay far below these.
ALLOW_PRIORITY = 2_000_000_000
_BLOCK_PRIORITY = ALLOW_PRIORITY + 1

# kernel-libipsec routes into its tunnel device at priority 220.
_BEFORE_TUNNEL_ROUTES = 210
_AFTER_TUNNEL_ROUTES = 230

_FAMILIES = (socket.AF_INET, socket.AF_INET6)
_ECHO_REPLY = {4: "icmp type 0", 6: "ipv6-icmp type 129"}
_NEIGHBOUR_DISCOVERY = ("ipv6-icmp type 135", "ipv6-icmp type 136")


def raise_for_kernel_esp(
    route: pyroute2.IPRoute,
    outer: str,
    inner: str,
    own_addresses: Sequence[str],
) -> None:
    """Block by XFRM policy. IKE sockets and ESP packets bypass policies."""
    policies = [
        f"src {anywhere} dst {anywhere} dev {device} dir {direction} "
        f"action block priority {_BLOCK_PRIORITY}"
        for anywhere in ("0.0.0.0/0", "::/0")
        for device, direction in ((outer, "out"), (inner, "fwd"))
    ]
    for source in map(ipaddress.ip_network, [*own_addresses, "fe80::/10"]):
        kinds = [_ECHO_REPLY[source.version]]
        kinds += _NEIGHBOUR_DISCOVERY if source.version == 6 else ()
        policies += (
            f"src {source} proto {kind} dev {outer} dir out "
            f"action allow priority {ALLOW_PRIORITY}"
            for kind in kinds
        )
    _batch([f"xfrm policy update {policy}" for policy in policies])
    # Keeps the outside from feeding the tunnel under a local address.
    namespaces.set_sysctl(f"ipv4/conf/{outer}/rp_filter", 1)
    _set_rules(route, {})


def raise_for_userspace_esp(
    route: pyroute2.IPRoute, outer: str, inner: str
) -> None:
    """Block by routing rule: all tunnel traffic crosses a third device."""
    _set_rules(
        route, {_BEFORE_TUNNEL_ROUTES: outer, _AFTER_TUNNEL_ROUTES: inner}
    )
    namespaces.set_sysctl(f"ipv4/conf/{outer}/rp_filter", 0)
    # The other mode's guard would block this one; the kernel may lack XFRM.
    with contextlib.suppress(privileged.Error):
        _batch([f"xfrm policy deleteall priority {_BLOCK_PRIORITY}"])


def add_rule(route: pyroute2.IPRoute, **rule: Any) -> None:
    """Add a routing rule for both IP versions, unless it is there."""
    for family in _FAMILIES:
        try:
            route.rule("add", family=family, **rule)
        except pyroute2.NetlinkError as error:
            if error.code not in (errno.EEXIST, errno.EAFNOSUPPORT):
                raise


def _set_rules(route: pyroute2.IPRoute, devices: dict[int, str]) -> None:
    """Drop what arrives on each device, at the given priority."""
    for priority, device in devices.items():
        add_rule(route, priority=priority, iifname=device, action="blackhole")
    for family in _FAMILIES:
        for rule in list(route.get_rules(family=family)):
            priority, device = rule.get("priority"), rule.get("iifname")
            if (
                priority in (_BEFORE_TUNNEL_ROUTES, _AFTER_TUNNEL_ROUTES)
                and devices.get(priority) != device
            ):
                route.rule(
                    "del",
                    family=family,
                    priority=priority,
                    iifname=device,
                    action="blackhole",
                )


def _batch(commands: Sequence[str]) -> None:
    namespaces.run("ip", "-batch", "-", lines=commands)
