"""Faults between the two hosts of an HA router."""

from collections.abc import Iterator
import contextlib

from tools.lab import cloud
from tools.lab import waiting

# VRRP uses this multicast address, on a VLAN of the project.
_ADVERTISEMENTS = "FORWARD -p 802_1Q --destination 01:00:5e:00:00:12 -j DROP"


@contextlib.contextmanager
def split(on: cloud.Cloud, router_id: str) -> Iterator[None]:
    """Drop all advertisements, and enter once both hosts are primary."""
    with on.fabric.filtering("ebtables", [_ADVERTISEMENTS]):
        waiting.wait_until(
            lambda: sum(c.hosts(router_id) for c in on.chassis) > 1,
            "a second primary",
        )
        yield


def set_link(chassis: cloud.Chassis, router_id: str, state: str) -> None:
    """Set the router's HA interface "up" or "down" on that host."""
    script = 'ip link set "$(ls /sys/class/net | grep ^ha-)" "$1"'
    chassis.node.shell(script, state, netns=f"qrouter-{router_id}")
