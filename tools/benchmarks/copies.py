"""Many routers with a VPN each, made in SQL as copies of a real one.

Only Neutron's database gets them. Each has its own ids, addresses, subnets,
policies and ports, and its ids are as scattered as real ones.
"""

from collections.abc import Sequence
import ipaddress
import itertools

from tools.benchmarks import rig
from tools.lab import database

# Each table, and its column that names one of the router's objects.
_TABLES = {
    **dict.fromkeys(("networks", "subnets", "routers", "ports"), "id"),
    **dict.fromkeys(("ipallocations", "ml2_port_bindings"), "port_id"),
    **dict.fromkeys(("vpnservices", "ikepolicies", "ipsecpolicies"), "id"),
    **dict.fromkeys(("vpn_ext_gws", "routervpnagentbindings"), "router_id"),
    "routerl3agentbindings": "router_id",
    "providerresourceassociations": "resource_id",
    "ipsec_site_connections": "id",
    "ipsecpeercidrs": "ipsec_site_connection_id",
}
_OF_GATEWAY = (
    *("id", "gw_port_id", "transit_port_id"),
    *("transit_network_id", "transit_subnet_id"),
)
# The numbers of the copies must fit into 16 bits of an address.
_MOST = 2**16 - 1


def host_name(number: int) -> str:
    return f"host{number}"


def agent_id(number: int) -> str:
    """This is the id that `Database.copy_rows` gives."""
    return f"00000000-0000-4000-8000-{number:012}"


def spread(
    on: rig.Rig, agent: tuple[str, str], hosts: int, routers_each: int
) -> None:
    """Bind the copies to the agents with the numbers from 1 to `hosts`.

    `agent` has the host and the id of the real router's agent.
    """
    (host, real), number = agent, f"1 + seq % {hosts}"
    _copy(
        on,
        hosts * routers_each,
        {
            host: f"CONCAT('{host_name(0)[:-1]}', {number})",
            real: f"CONCAT('{agent_id(0)[:-12]}', LPAD({number}, 12, '0'))",
        },
    )


def beside(on: rig.Rig, count: int) -> None:
    """Bind the copies to the real router's agent."""
    _copy(on, count, {})


def _copy(on: rig.Rig, count: int, placement: dict[str, str]) -> None:
    if count > _MOST:
        raise ValueError(f"There can be {_MOST:,} copies at most")
    ids, stored = _ids(on), on.cloud.database
    listed = ", ".join(f"'{id_}'" for id_ in ids)
    rows = [
        (table, row)
        for table, key in _TABLES.items()
        for row in stored.sql(
            f"SELECT * FROM {table} WHERE {key} IN ({listed})"
        )
    ]
    # By value in a real row, the SQL for that value in copy number `seq`.
    values = placement | _addresses(on, [row for _, row in rows])
    values |= {id_: _scattered(id_) for id_ in ids}
    statements = []
    for number, (table, row) in enumerate(rows, 1):
        new = {
            name: values.get(value or "", f"`{name}`")
            for name, value in row.items()
        }
        if old := row.get("standard_attr_id"):
            own = new["standard_attr_id"] = f"{number} * 1000000 + seq"
            statements.append(
                "INSERT INTO standardattributes (id, resource_type) SELECT"
                f" {own}, resource_type FROM standardattributes,"
                f" seq_1_to_{count} WHERE id = {old}"
            )
        key = (_TABLES[table], "ip_address")
        is_it = " AND ".join(f"{n} = '{row[n]}'" for n in key if n in row)
        statements.append(
            f"INSERT INTO {table} SELECT {', '.join(new.values())}"
            f" FROM {table}, seq_1_to_{count} WHERE {is_it}"
        )
    stored.sql(
        ";".join(("SET foreign_key_checks = 0", *statements, ""))
        + f"ANALYZE TABLE {', '.join(_TABLES)}"
    )


def _ids(on: rig.Rig) -> list[str]:
    sql, subnet = on.cloud.database.sql, on.site.subnets[0]
    shown = on.api.show(rig.CONNECTIONS, on.connection_id)
    ids = [on.router_id, subnet["id"], subnet["network_id"], on.service_id]
    ids += [shown[name] for name in ("id", "ikepolicy_id", "ipsecpolicy_id")]
    for query in (
        f"SELECT gw_port_id FROM routers WHERE id = '{on.router_id}'",
        f"SELECT {', '.join(_OF_GATEWAY)} FROM vpn_ext_gws"
        f" WHERE router_id = '{on.router_id}'",
    ):
        ids += [id_ for row in sql(query) for id_ in row.values()]
    return ids


def _addresses(on: rig.Rig, rows: Sequence[database.Row]) -> dict[str, str]:
    """Give the SQL for each address that two routers would not share."""
    block, found = itertools.count(64), {}
    public = on.cloud.public_network["id"]
    for row in rows:
        if mac := row.get("mac_address"):
            found[mac] = (
                f"LOWER(CONCAT('fa:16:00:{next(block):x}:',"
                " INSERT(LPAD(HEX(seq), 4, '0'), 3, 0, ':')))"
            )
        is_public = row.get("network_id") == public
        own = row.get("ip_address") if is_public else None
        if address := own or row.get("peer_address"):
            found[address] = (
                f"LOWER(CONCAT('2001:db8:{next(block)}::', HEX(seq)))"
                if ":" in address
                else _ipv4(f"100.{next(block)}.0.0", "seq")
            )
    for cidr, first in (
        (on.site.cidrs[0], "10.0.0.0"),
        (on.far.cidrs[0], "10.128.0.0"),
    ):
        found[cidr] = f"CONCAT({_ipv4(first, 'seq * 128')}, '/25')"
    return found


def _ipv4(first: str, offset: str) -> str:
    return f"INET_NTOA({int(ipaddress.IPv4Address(first))} + {offset})"


def _scattered(id_: str) -> str:
    text = f"MD5(CONCAT('{id_}', seq))"
    for position in (21, 17, 13, 9):
        text = f"INSERT({text}, {position}, 0, '-')"
    return text
