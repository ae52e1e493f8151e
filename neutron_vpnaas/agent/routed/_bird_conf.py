"""BIRD's settings. They hold only numbers and addresses, and no tenant text.

Nothing here has effects.
"""

from collections.abc import Iterable
from collections.abc import Sequence
import ipaddress

from neutron_vpnaas import model
from neutron_vpnaas.agent.routed import _layout
from neutron_vpnaas.privileged import _flows

# Each session has a router id of its own, since a new value here would restart
# them all.
_HEAD = """\
# Written by neutron-vpnaas.
router id 0.0.0.1;
log stderr { fatal, bug };
graceful restart wait 5;
protocol device {}
"""
_BFD = """\
protocol bfd {
    accept direct;
    interface "*" { interval 300 ms; multiplier 3; };
}
"""
_CONNECTION = """\
{family} table {table_name};
protocol static own_{table} {{
    {family} {{ table {table_name}; }};
{routes}
}}
protocol kernel {kernel} {{
    kernel table {table};
    persist;
    graceful restart;
    merge paths {multipath};
    {family} {{
        table {table_name};
        import none;
        export where source = RTS_BGP;
    }};
}}
"""
# The debug messages wake the agent. The test of ifname refuses a next hop that
# lies outside the tunnel. Long-lived graceful restart would keep the routes of
# a silent tunnel in use after the hold time.
_SESSION = """\
protocol bgp {name} {{
    router id {router_id};
    local {near} as {bgp.local_asn};
    neighbor {far} as {bgp.peer_asn};
    interface "{device}";
    strict bind;
    hold time {bgp.hold_time};
    bfd {bfd};
    graceful restart on;
    long lived graceful restart off;
    connect delay time 1;
    connect retry time 3;
    error wait time 1, 4;
    debug {{ states, routes }};
    {family} {{
        table {table_name};
        import limit {bgp.max_prefixes} action block;
        import where ifname = "{device}" && net ~ {peers}{not_spared};
        export where source = RTS_STATIC;
    }};
}}
"""


def session_name(tunnel: model.RoutedTunnel) -> str:
    return f"tunnel_{tunnel.connection.interface_id:08x}"


def table_name(connection: model.SiteConnection) -> str:
    return f"table_{_layout.table(connection)}"


def kernel_name(connection: model.SiteConnection) -> str:
    return f"kernel_{_layout.table(connection)}"


def render(
    connections: Sequence[model.SiteConnection],
    spared: Iterable[str],
    userspace_esp: bool,
) -> str:
    """`spared` has the router's own networks, which no peer may announce."""
    own = list(map(_flows.network, spared))
    parts, has_bfd = [_HEAD], False
    for connection in sorted(connections, key=lambda each: each.id):
        if (routing := connection.routing) and (bgp := routing.bgp):
            has_bfd |= bgp.bfd
            parts.append(_tables(connection, bgp))
            parts += [
                _session(connection, bgp, tunnel, own, userspace_esp)
                for tunnel in routing.tunnels
            ]
    return "".join(parts + [_BFD] * has_bfd)


def _tables(connection: model.SiteConnection, bgp: model.Bgp) -> str:
    return _CONNECTION.format(
        family=f"ipv{connection.traffic.version}",
        table=_layout.table(connection),
        table_name=table_name(connection),
        kernel=kernel_name(connection),
        multipath=_switch(bgp.multipath),
        routes="\n".join(
            f"    route {cidr} unreachable;"
            for cidr in connection.traffic.local
        ),
    )


def _session(
    connection: model.SiteConnection,
    bgp: model.Bgp,
    tunnel: model.RoutedTunnel,
    spared: Iterable[model.Network],
    userspace_esp: bool,
) -> str:
    assert tunnel.inside
    near, far = tunnel.inside
    own = [each for each in spared if each.version == near.version]
    number = int(near) if near.version == 4 else tunnel.connection.interface_id
    return _SESSION.format(
        name=session_name(tunnel),
        router_id=ipaddress.IPv4Address(number),
        near=near,
        far=far,
        bgp=bgp,
        bfd=_switch(bgp.bfd),
        device=_layout.device(tunnel, userspace_esp),
        family=f"ipv{near.version}",
        table_name=table_name(connection),
        peers=_within(connection.traffic.peer),
        not_spared=f" && net !~ {_within(own)}" if own else "",
    )


def _within(cidrs: Iterable[model.Network]) -> str:
    return f"[ {', '.join(f'{cidr}+' for cidr in cidrs)} ]"


def _switch(is_on: bool) -> str:
    return "on" if is_on else "off"
