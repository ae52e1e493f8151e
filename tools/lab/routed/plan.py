"""The settings of a route-based far end, and its daemons' files.

In each name, "cloud" means the end under test.
"""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
from typing import Any

PROPOSAL = "aes256-sha256-modp2048"
_EVERYTHING = {4: "0.0.0.0/0", 6: "::/0"}


@dataclasses.dataclass(frozen=True)
class Tunnel:
    address: str
    key: str
    inside: str
    cloud_inside: str
    # The cloud prefers the tunnel whose routes have the lower MED.
    med: int = 100
    # If this is set, it replaces the plan's prefixes in this tunnel.
    prefixes: Sequence[str] | None = None


@dataclasses.dataclass(frozen=True)
class Bgp:
    asn: int = 64512
    cloud_asn: int = 65000
    hold_time: int = 30
    bfd: bool = False
    graceful_restart: bool = False
    multipath: bool = False


@dataclasses.dataclass(frozen=True)
class Plan:
    cloud_address: str
    tunnels: Sequence[Tunnel]
    # The far end announces these, and needs no host in them.
    prefixes: Sequence[str] = ()
    # Without BGP, the first open tunnel gets a static route to `cloud_cidrs`.
    bgp: Bgp | None = Bgp()
    cloud_cidrs: Sequence[str] = ()
    ike_version: int = 2
    # These two are in swanctl's words, and may be lists with commas.
    ike: str = PROPOSAL
    esp: str = PROPOSAL
    initiates: bool = False
    # These are further swanctl settings of each conn, and of its child.
    conn: Mapping[str, object] = dataclasses.field(default_factory=dict)
    child: Mapping[str, object] = dataclasses.field(default_factory=dict)

    @property
    def ip_version(self) -> int:
        """Give the IP version inside the tunnels."""
        return 6 if ":" in self.tunnels[0].inside else 4

    def but(self, **changes: Any) -> "Plan":
        return dataclasses.replace(self, **changes)

    def but_bgp(self, **changes: Any) -> "Plan":
        return self.but(bgp=dataclasses.replace(self.bgp or Bgp(), **changes))

    def but_tunnel(self, number: int, **changes: Any) -> "Plan":
        """Change one tunnel. Their numbers start at 1."""
        tunnels = list(self.tunnels)
        tunnels[number - 1] = dataclasses.replace(
            tunnels[number - 1], **changes
        )
        return self.but(tunnels=tunnels)

    def cloud_fields(self) -> dict[str, Any]:
        """Give the fields of the cloud's connection that match this plan."""
        tunnels = [
            {
                "peer_address": tunnel.address,
                "peer_id": tunnel.address,
                "psk": tunnel.key,
                "local_inside_address": tunnel.cloud_inside,
                "peer_inside_address": tunnel.inside,
            }
            for tunnel in self.tunnels
        ]
        if not self.bgp:
            return {"route_mode": "routed", "tunnels": tunnels}
        bgp = {
            "local_asn": self.bgp.cloud_asn,
            "peer_asn": self.bgp.asn,
            "hold_time": self.bgp.hold_time,
            "max_prefixes": 100,
            "bfd": self.bgp.bfd,
            "multipath": self.bgp.multipath,
        }
        return {"route_mode": "bgp", "tunnels": tunnels, "bgp": bgp}


def tunnels_at(
    addresses: Iterable[str], ip_version: int = 4, slot: int = 0
) -> list[Tunnel]:
    """Give a tunnel at each address, with the first one preferred.

    Far ends of one router need a slot each, from 0 to 9.
    """
    network = {4: "169.254.{}.", 6: "fd00:fe:{}::"}[ip_version]
    return [
        Tunnel(
            address,
            f"key.of.tunnel.{number}",
            inside=network.format(10 * number + slot) + "1",
            cloud_inside=network.format(10 * number + slot) + "2",
            med=100 * number,
        )
        for number, address in enumerate(addresses, 1)
    ]


def swanctl_conf(plan: Plan, number: int) -> str:
    """Give one tunnel's conn and child, both named tunnelN, and its key."""
    tunnel, name = plan.tunnels[number - 1], f"tunnel{number}"
    child = {
        "local_ts": _EVERYTHING[plan.ip_version],
        "remote_ts": _EVERYTHING[plan.ip_version],
        "esp_proposals": plan.esp,
        "if_id_in": number,
        "if_id_out": number,
        "start_action": "start" if plan.initiates else "none",
        **plan.child,
    }
    conn = {
        "version": plan.ike_version,
        "local_addrs": tunnel.address,
        "remote_addrs": plan.cloud_address,
        "proposals": plan.ike,
        "mobike": "no",
        "keyingtries": 0,
        "local": {"auth": "psk", "id": tunnel.address},
        "remote": {"auth": "psk", "id": plan.cloud_address},
        "children": {name: child},
        **plan.conn,
    }
    secret = {"id": tunnel.address, "secret": f"0x{tunnel.key.encode().hex()}"}
    return section(
        {"connections": {name: conn}, "secrets": {f"ike-{name}": secret}}
    )


def section(settings: Mapping[str, object]) -> str:
    """Write nested settings in the syntax of strongSwan's files."""
    return "".join(
        f"{name} {{\n{section(value)}}}\n"
        if isinstance(value, Mapping)
        else f"{name} = {value}\n"
        for name, value in settings.items()
    )


def bird_conf(plan: Plan, devices: Sequence[str]) -> str:
    """Give BIRD's file. It takes every route, and puts it into the kernel."""
    bgp, family = plan.bgp, f"ipv{plan.ip_version}"
    if not bgp:
        return "router id 1;\nprotocol device {}\n"
    text = f"""
        router id {bgp.asn};
        log stderr all;
        {family} table master{plan.ip_version} sorted;
        protocol device {{}}
        protocol kernel {{
            persist; graceful restart; merge paths {_switch(bgp.multipath)};
            {family} {{ import none; export where source = RTS_BGP; }};
        }}
        protocol bfd {{ interface "*" {{ interval 300 ms; multiplier 3; }}; }}
    """
    for number, tunnel in enumerate(plan.tunnels, 1):
        own = plan.prefixes if tunnel.prefixes is None else tunnel.prefixes
        routes = "".join(f"route {cidr} unreachable;\n" for cidr in own)
        # A static route ranks below a learned one, so that a far end which
        # announces the cloud's own subnet can still answer the cloud.
        text += f"""
        protocol static own{number} {{
            {family} {{ preference 50; }};
            {routes}
        }}
        protocol bgp tunnel{number} {{
            local {tunnel.inside} as {bgp.asn};
            neighbor {tunnel.cloud_inside} as {bgp.cloud_asn};
            interface "{devices[number - 1]}";
            strict bind; debug {{ states }};
            hold time {bgp.hold_time}; bfd {_switch(bgp.bfd)};
            graceful restart {_switch(bgp.graceful_restart)};
            connect delay time 1; connect retry time 2; error wait time 1, 1;
            {family} {{
                secondary;
                import filter {{
                    bgp_local_pref = {10_000 - tunnel.med};
                    accept;
                }};
                export filter {{
                    if proto != "own{number}" then reject;
                    bgp_med = {tunnel.med};
                    accept;
                }};
            }};
        }}
        """
    return text


def _switch(is_on: bool) -> str:
    return "on" if is_on else "off"
