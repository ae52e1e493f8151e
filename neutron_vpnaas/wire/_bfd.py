"""What OVN's BFD sessions say of the VPN hosts. Nothing here does I/O.

Each agent publishes its view on its Chassis_Private row. The servers and the
agents then reach their verdicts by the same rule. Hosts go by chassis name.
"""

from collections.abc import Collection
from collections.abc import Mapping
import dataclasses
import functools
import json

from neutron_vpnaas import constants

# NB_Global has this option while automatic failover is on. ovn-northd copies
# it to SB_Global, which the maintenance worker cannot write itself.
FAILOVER_KEY = "neutron:ovn-vpn-failover"
VIEW_KEY = "neutron:ovn-vpnagent-bfd-view"
# A monitor can select rows only by a key together with its value. So a row
# with a view also has this pair.
MARKER = ("neutron:ovn-vpnagent-bfd", "true")
# An agent that keeps its view current copies each heartbeat to this key.
CONFIRMED_KEY = "neutron:ovn-vpnagent-bfd-sb-cfg"
# These keys leave a row together.
ROW_KEYS = (VIEW_KEY, MARKER[0], CONFIRMED_KEY)


@dataclasses.dataclass(frozen=True)
class View:
    """One host's sessions to the other VPN hosts."""

    up: frozenset[str] = frozenset()
    # A session that has never been up is in neither set.
    down: frozenset[str] = frozenset()
    # The host has lost enough sessions to blame its own network.
    is_isolated: bool = False

    @property
    def peers(self) -> frozenset[str]:
        return self.up | self.down


def write_view(view: View, written_at: float) -> str:
    return json.dumps(
        {
            "up": sorted(view.up),
            "down": sorted(view.down),
            "isolated": view.is_isolated,
            "written_at": round(written_at, 3),
        }
    )


@functools.lru_cache(maxsize=4096)
def read_view(text: str | None) -> View | None:
    """Give None if there is no view, or none that this release can read."""
    try:
        fields = json.loads(text or "")
        return View(
            frozenset(map(str, fields["up"])),
            frozenset(map(str, fields["down"])),
            fields["isolated"] is True,
        )
    except (KeyError, TypeError, ValueError):
        return None


def current_view(external_ids: Mapping[str, str]) -> View | None:
    """Ignore a view that was left behind when an older agent took over."""
    heartbeat = external_ids.get(constants.OVN_AGENT_HEARTBEAT_KEY)
    if external_ids.get(CONFIRMED_KEY) != heartbeat:
        return None
    return read_view(external_ids.get(VIEW_KEY))


def unreachable(
    views: Mapping[str, View], witnesses: Collection[str]
) -> dict[str, bool]:
    """Name the hosts that some witness has lost, and that none still sees.

    The value is False if the fault may as well be the witness's own.
    """
    found: dict[str, bool] = {}
    trusted = views.keys() & witnesses
    # The last view of a crashed host stays on its row. Once that host is
    # known to be gone, it no longer vouches for the others.
    while newly := _lost(views, trusted, views.keys() - found.keys()):
        found |= newly
        trusted -= newly.keys()
    return found


def _lost(
    views: Mapping[str, View], trusted: set[str], candidates: set[str]
) -> dict[str, bool]:
    seen = set[str]().union(*(views[each].up for each in trusted))
    accusers = {
        # BFD reads down without a fault if it is enabled at only one end.
        host: {w for w in views[host].peers & trusted if host in views[w].down}
        for host in candidates - seen
    }
    accused = {host for host in accusers if accusers[host]}
    lost = {}
    for host in accused:
        connected = {w for w in accusers[host] if not views[w].is_isolated}
        if views[host].is_isolated and connected:
            lost[host] = True
        elif accusers[host] - accused:
            lost[host] = len(connected - accused) >= 2
    return lost
