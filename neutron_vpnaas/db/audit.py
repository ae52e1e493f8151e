"""Finds stored rows that an operator should know of before an upgrade.

This runs before the migrations as well as after them, so it cannot use the
models: any table may be absent, or lack the columns of later releases.
"""

from collections.abc import Callable
from collections.abc import Iterator
import ipaddress
import json

import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas.db import _pfs
from neutron_vpnaas.model import _key_ids

# The two groups are the 1024-bit ones.
WEAK_ALGORITHMS = frozenset({"sha1", "3des", "group2", "group22"})

_CONNECTIONS = "ipsec_site_connections"
# Each kind, its table, and the column by which a connection names one.
_POLICIES = (
    ("IKE", "ikepolicies", "ikepolicy_id"),
    ("IPsec", "ipsecpolicies", "ipsecpolicy_id"),
)
_NEW_SECRETS = {
    "local_certificate_id": "uses certificates",
    "ppk_id": "has a post-quantum key",
    "encrypted_psk": "has its key encrypted (neutron-vpn-secrets write-back)",
}


class Tables:
    """Reads from whichever schema the database has."""

    def __init__(self, connection: sa.Connection) -> None:
        self._connection = connection
        self._schema = sa.inspect(connection)

    def has(self, table: str, column: str) -> bool:
        return self._schema.has_table(table) and any(
            found["name"] == column
            for found in self._schema.get_columns(table)
        )

    def rows(
        self, table: str, *columns: str, where: str = "1 = 1"
    ) -> list[tuple[str, ...]]:
        """Return the columns, sorted; no rows if one of them is missing."""
        if not all(self.has(table, column) for column in columns):
            return []
        selected = [sa.column(column, sa.String) for column in columns]
        query = sa.select(*selected).select_from(sa.table(table))
        query = query.where(sa.text(where)).order_by(*selected)
        return [tuple(row) for row in self._connection.execute(query)]

    def values(
        self, table: str, column: str, where: str = "1 = 1"
    ) -> set[str]:
        return {value for (value,) in self.rows(table, column, where=where)}


def weak_policies(tables: Tables) -> Iterator[str]:
    """Describe each policy that gives a connection a weak algorithm."""
    for kind, table, reference in _POLICIES:
        in_use = tables.values(_CONNECTIONS, reference)
        more = {
            policy: json.loads(text or "[]")
            for policy, text in tables.rows(
                table, "id", "additional_proposals"
            )
        }
        for policy, *algorithms in tables.rows(
            table, "id", "auth_algorithm", "encryption_algorithm", "pfs"
        ):
            for proposal in more.get(policy, ()):
                algorithms += proposal.values()
            weak = [
                n for n in dict.fromkeys(algorithms) if n in WEAK_ALGORITHMS
            ]
            if weak and policy in in_use:
                yield f"{kind} policy {policy} uses {', '.join(weak)}"


def unreadable_for_upstream(tables: Tables) -> Iterator[str]:
    """Describe each policy, in use or not, that release 29.0.0 fails on."""
    for kind, table, _ in _POLICIES:
        for policy, *algorithms in tables.rows(
            table, "id", "auth_algorithm", "encryption_algorithm"
        ):
            if dropped := sorted({"sha1", "3des"}.intersection(algorithms)):
                yield f"{kind} policy {policy} uses {', '.join(dropped)}"


def beyond_upstream(tables: Tables) -> Iterator[str]:
    """Describe each connection that release 29.0.0 would run differently."""
    without_pfs = {
        policy
        for policy, pfs, is_off in tables.rows(
            "ipsecpolicies", "id", "pfs", "without_pfs"
        )
        if is_off and pfs == _pfs.STAND_IN
    }
    for connection, policy in tables.rows(
        _CONNECTIONS, "id", "ipsecpolicy_id"
    ):
        if policy in without_pfs:
            yield f"connection {connection} has no PFS"
    for kind, table, reference in _POLICIES:
        for column, fact in (
            ("additional_proposals", f"has several {kind} proposals"),
            ("additional_key_exchange", f"has ML-KEM in its {kind} policy"),
        ):
            having = {p for p, has in tables.rows(table, "id", column) if has}
            for id_, policy in tables.rows(_CONNECTIONS, "id", reference):
                if policy in having:
                    yield f"connection {id_} {fact}"
    for connection, digest in tables.rows(
        _CONNECTIONS, "id", "rotation_digest"
    ):
        if digest:
            yield f"connection {connection} may still use its previous key"
    for column, fact in _NEW_SECRETS.items():
        for connection, value in tables.rows(_CONNECTIONS, "id", column):
            if value:
                yield f"connection {connection} {fact}"
    for connection, mode in tables.rows(_CONNECTIONS, "id", "route_mode"):
        if mode in (constants.ROUTED, constants.BGP):
            yield f"connection {connection} is route-based"
    for field in ("local_id", "peer_id"):
        for connection, identity in tables.rows(_CONNECTIONS, "id", field):
            if _key_ids.read(identity or ""):
                yield f"connection {connection} has a key id as {field}"


def broken_rows(tables: Tables) -> Iterator[str]:
    """Describe each row from which no working tunnel can be made."""
    yield from _broken_policies(tables)
    yield from _broken_services(tables)
    yield from _broken_gateways(tables)
    yield from _broken_groups(tables)
    yield from _broken_connections(tables)
    yield from _connections_without_networks(tables)


def _parses(parse: Callable[[str], object], text: str) -> bool:
    try:
        parse(text)
    except ValueError:
        return False
    return True


def _is_cidr(text: str) -> bool:
    # An interface, because a stored CIDR may have host bits.
    return _parses(ipaddress.ip_interface, text)


def _broken_policies(tables: Tables) -> Iterator[str]:
    # Outside strict mode, MySQL stores this for a value that its enum lacks.
    where = "auth_algorithm = '' OR encryption_algorithm = ''"
    for kind, table, _ in _POLICIES:
        for (policy,) in tables.rows(table, "id", where=where):
            yield f"{kind} policy {policy} has an empty algorithm"


def _broken_services(tables: Tables) -> Iterator[str]:
    if tables.has("vpnservices", "external_v4_ip"):
        where = "external_v4_ip IS NULL AND external_v6_ip IS NULL"
    else:
        where = (
            "router_id IN (SELECT id FROM routers WHERE gw_port_id IS NULL)"
        )
    for service, status in tables.rows(
        "vpnservices", "id", "status", where=where
    ):
        yield f"service {service} ({status}) has no gateway address"


def _broken_gateways(tables: Tables) -> Iterator[str]:
    # A gateway of a router without services is only a leftover.
    where = (
        "(gw_port_id IS NULL OR transit_port_id IS NULL) "
        "AND router_id IN (SELECT router_id FROM vpnservices)"
    )
    for (router,) in tables.rows("vpn_ext_gws", "router_id", where=where):
        yield f"router {router} lacks its VPN gateway port or transit port"


def _broken_groups(tables: Tables) -> Iterator[str]:
    groups = "vpn_endpoint_groups"
    of_subnets = tables.values(groups, "id", "endpoint_type = 'subnet'")
    of_cidrs = tables.values(groups, "id", "endpoint_type = 'cidr'")
    subnets = tables.values("subnets", "id")
    for group, endpoint in tables.rows(
        "vpn_endpoints", "endpoint_group_id", "endpoint"
    ):
        if group in of_subnets and endpoint.lower() not in subnets:
            yield f"endpoint group {group} names missing subnet {endpoint!r}"
        elif group in of_cidrs and not _is_cidr(endpoint):
            yield f"endpoint group {group} has invalid CIDR {endpoint!r}"


def _broken_connections(tables: Tables) -> Iterator[str]:
    for connection, address in tables.rows(_CONNECTIONS, "id", "peer_address"):
        if not _parses(ipaddress.ip_address, address):
            yield f"connection {connection} has invalid address {address!r}"
    for (connection,) in tables.rows(
        _CONNECTIONS, "id", where="LENGTH(psk) = 0"
    ):
        yield f"connection {connection} has an empty key"
    for connection, cidr in tables.rows(
        "ipsecpeercidrs", "ipsec_site_connection_id", "cidr"
    ):
        if not _is_cidr(cidr):
            yield f"connection {connection} has invalid CIDR {cidr!r}"


def _connections_without_networks(tables: Tables) -> Iterator[str]:
    local = (
        "vpnservice_id IN "
        "(SELECT id FROM vpnservices WHERE subnet_id IS NOT NULL)"
    )
    peer = "id IN (SELECT ipsec_site_connection_id FROM ipsecpeercidrs)"
    for side, in_old_style in (("local", local), ("peer", peer)):
        where = f"NOT ({in_old_style})"
        if tables.has(_CONNECTIONS, f"{side}_ep_group_id"):
            where += (
                " AND NOT EXISTS (SELECT 1 FROM vpn_endpoints"
                f" WHERE endpoint_group_id = {side}_ep_group_id)"
            )
        for (connection,) in tables.rows(_CONNECTIONS, "id", where=where):
            yield f"connection {connection} has no {side} networks"
