"""Finds the connections whose traffic takes another path than under upstream.

Like the module `audit`, this reads whichever schema the database has.
"""

import collections
from collections.abc import Iterable
from collections.abc import Iterator
from collections.abc import Mapping
import contextlib
import dataclasses
import ipaddress
import json

from neutron_vpnaas import constants
from neutron_vpnaas.db import audit
from neutron_vpnaas.model import Network
from neutron_vpnaas.model import reasons

_CONNECTIONS = "ipsec_site_connections"
_VPN_HOPS = (constants.TRANSIT_NAMESPACE_IP, constants.TRANSIT_NAMESPACE_IP_V6)
_PRIVATE = tuple(
    map(
        ipaddress.ip_network,
        ("10.0.0.0/8", "172.16.0.0/12", "192.168.0.0/16", "fc00::/7"),
    )
)
_GATEWAY_PORT = "port_type = 'network:router_gateway'"


@dataclasses.dataclass(frozen=True)
class Connection:
    id: str
    local: frozenset[Network]
    peer: frozenset[Network]


@dataclasses.dataclass(frozen=True)
class Router:
    is_ovn: bool
    is_distributed: bool
    # On L3 agents only the enabled ones, since the others claim no traffic.
    connections: list[Connection]
    subnets: frozenset[Network] = frozenset()
    external_subnets: frozenset[Network] = frozenset()
    # The destinations of the static routes that are not the VPN's.
    routes: frozenset[Network] = frozenset()
    # The fixed address of each floating IP.
    floating_ips: Mapping[str, str] = dataclasses.field(default_factory=dict)


def changed_paths(tables: audit.Tables) -> Iterator[str]:
    for router in _routers(tables):
        for connection in router.connections:
            if changes := list(changes_of(connection, router)):
                yield f"connection {connection.id}: {', and '.join(changes)}"


def hosts_without_extension(tables: audit.Tables) -> Iterator[str]:
    """Name the L3 agents that may forward a VPN's traffic without knowing."""
    if not any(r.is_distributed and not r.is_ovn for r in _routers(tables)):
        return
    for host, stored in tables.rows(
        "agents", "host", "configurations", where="agent_type = 'L3 agent'"
    ):
        settings = json.loads(stored)
        is_dvr = settings.get("agent_mode", "legacy").startswith("dvr")
        if is_dvr and "vpnaas" not in settings.get("extensions", ()):
            yield host


def changes_of(connection: Connection, router: Router) -> Iterator[str]:
    floating = sorted(
        address
        for address, fixed in router.floating_ips.items()
        if any(ipaddress.ip_address(fixed) in s for s in connection.local)
    )
    whose = f"floating IPs {reasons.some(floating)}"
    if router.is_ovn:
        also = f", also that of {whose}" if floating else ""
        taken = {p for p in connection.peer if not p.prefixlen}
        taken |= _held(router.external_subnets, connection.peer)
        if taken:
            yield f"its traffic to {_some(taken)} now takes the tunnel{also}"
        yield from _for_other_subnets(connection, router)
    else:
        if router.is_distributed and floating:
            yield f"the VMs with {whose} now use the tunnel"
        if router.is_distributed and any(
            s.version == 6 for s in connection.local
        ):
            yield "its IPv6 traffic no longer leaves from the compute nodes"
        if own := connection.peer & router.subnets:
            yield f"its traffic to the router's {_some(own)} now stays local"
    routes = _held(router.routes, connection.peer)
    if routes and (router.is_ovn or router.is_distributed):
        yield f"the tunnel now wins over the routes to {_some(routes)}"
    for other in router.connections:
        inner = _held(connection.peer - other.peer, other.peer)
        if inner and connection.local & other.local:
            yield (
                f"its traffic to {_some(inner)} no longer falls back on "
                f"connection {other.id}"
            )


def _for_other_subnets(
    connection: Connection, router: Router
) -> Iterator[str]:
    public = connection.peer - _held(connection.peer, _PRIVATE)
    versions = {cidr.version for cidr in public}
    outside = {
        subnet
        for subnet in router.subnets - connection.local
        if subnet.version in versions
        and not any(ipaddress.ip_address(hop) in subnet for hop in _VPN_HOPS)
    }
    if outside:
        yield (
            f"the router's {_some(outside)} now reach {_some(public)} "
            "outside its tunnel"
        )


def _held(inner: Iterable[Network], outer: Iterable[Network]) -> set[Network]:
    """Give the inner networks that lie wholly within an outer one."""
    return {
        one
        for one in inner
        for other in outer
        if one.prefixlen >= other.prefixlen and one.network_address in other
    }


def _some(networks: Iterable[Network]) -> str:
    return reasons.some(sorted(map(str, networks)))


def _networks(cidrs: Iterable[str | None]) -> frozenset[Network]:
    """Another check lists the ones that cannot be read."""
    networks = set()
    for cidr in cidrs:
        with contextlib.suppress(ValueError):
            networks.add(ipaddress.ip_network(cidr or "", strict=False))
    return frozenset(networks)


def _by_first(rows: Iterable[tuple[str, ...]]) -> dict[str, list[str]]:
    found = collections.defaultdict(list)
    for key, value in rows:
        found[key].append(value)
    return found


def _routers(tables: audit.Tables) -> Iterator[Router]:
    cidrs = {row[0]: row[1] for row in tables.rows("subnets", "id", "cidr")}
    on_ovn = tables.values("vpn_ext_gws", "router_id")
    connections = _connections(tables, cidrs, on_ovn)
    if not connections:
        return
    has_vpn = "router_id IN (SELECT router_id FROM vpnservices)"
    distributed = tables.values(
        "router_extra_attributes", "router_id", "distributed"
    )
    ports = _by_first(
        tables.rows("routerports", "router_id", "port_id", where=has_vpn)
    )
    gateways = tables.values("routerports", "port_id", _GATEWAY_PORT)
    subnets = _by_first(
        tables.rows(
            "ipallocations",
            *("port_id", "subnet_id"),
            where="port_id IN "
            f"(SELECT port_id FROM routerports WHERE {has_vpn})",
        )
    )
    routes = collections.defaultdict(list)
    for router_id, destination, nexthop in tables.rows(
        "routerroutes", "router_id", "destination", "nexthop", where=has_vpn
    ):
        if nexthop not in _VPN_HOPS:
            routes[router_id].append(destination)
    floating: dict[str, dict[str, str]] = collections.defaultdict(dict)
    for router_id, address, fixed in tables.rows(
        "floatingips",
        *("router_id", "floating_ip_address", "fixed_ip_address"),
        where=f"fixed_ip_address IS NOT NULL AND {has_vpn}",
    ):
        floating[router_id][address] = fixed

    def networks_of(port_ids: Iterable[str]) -> frozenset[Network]:
        return _networks(cidrs[id_] for p in port_ids for id_ in subnets[p])

    for router_id, found in connections.items():
        yield Router(
            router_id in on_ovn,
            router_id in distributed,
            found,
            networks_of(set(ports[router_id]) - gateways),
            networks_of(set(ports[router_id]) & gateways),
            _networks(routes[router_id]),
            floating[router_id],
        )


def _connections(
    tables: audit.Tables, cidrs: Mapping[str, str], on_ovn: set[str]
) -> dict[str, list[Connection]]:
    """Give the connections by the ids of their routers."""
    services = {
        id_: (router_id, subnet_id)
        for id_, router_id, subnet_id in tables.rows(
            "vpnservices", "id", "router_id", "subnet_id"
        )
    }
    enabled = tables.values(
        _CONNECTIONS,
        "id",
        "admin_state_up AND vpnservice_id IN "
        "(SELECT id FROM vpnservices WHERE admin_state_up)",
    )
    members = _by_first(
        tables.rows("vpn_endpoints", "endpoint_group_id", "endpoint")
    )
    listed = _by_first(
        tables.rows("ipsecpeercidrs", "ipsec_site_connection_id", "cidr")
    )
    groups = {
        id_: (members[local], members[peer])
        for id_, local, peer in tables.rows(
            _CONNECTIONS, "id", "local_ep_group_id", "peer_ep_group_id"
        )
    }
    found = collections.defaultdict(list)
    for id_, service_id in tables.rows(_CONNECTIONS, "id", "vpnservice_id"):
        router_id, subnet_id = services[service_id]
        local, peer = groups.get(id_, ([], []))
        if subnet_id:
            local, peer = [subnet_id], listed[id_]
        if id_ in enabled or router_id in on_ovn:
            subnets = _networks(cidrs.get(each.lower()) for each in local)
            found[router_id].append(Connection(id_, subnets, _networks(peer)))
    return found
