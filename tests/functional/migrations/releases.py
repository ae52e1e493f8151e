"""The schemas of earlier releases, and rows to fill them with."""

import itertools
from pathlib import Path

_HERE = Path(__file__).parent

OLD_NEUTRON = "2014"
# One release for each shape that the schema has had since 2023.2.
EXPAND_HEADS = {
    "2023.2": "5f884db48ba9",
    "2024.1": "22e0145ac80b",
    "2025.1": "b18aab30fddc",
    "2026.2": "842256a43ce2",
}
CONTRACT_HEAD = "e50641731f1a"

_OWNED = {"project_id": "project", "name": "Zürich", "description": None}
_POLICY = {
    **_OWNED,
    "lifetime_units": "seconds",
    "lifetime_value": 3600,
    "auth_algorithm": "sha1",
    "encryption_algorithm": "aes-128",
    "pfs": "group14",
}
IKE_POLICY = {
    **_POLICY,
    "id": "ike",
    "phase1_negotiation_mode": "main",
    "ike_version": "v2",
}
IPSEC_POLICY = {
    **_POLICY,
    "id": "ipsec",
    "transform_protocol": "esp",
    "encapsulation_mode": "tunnel",
}
SERVICE = {
    **_OWNED,
    "id": "service",
    "status": "ACTIVE",
    "admin_state_up": True,
    "subnet_id": "subnet",
    "router_id": "router",
    "flavor_id": "flavor",
    "external_v4_ip": "203.0.113.99",
    "external_v6_ip": None,
}
CONNECTION = {
    **_OWNED,
    "id": "connection",
    "peer_address": "198.51.100.1",
    "peer_id": "peer.example.org",
    "local_id": "local.example.org",
    "route_mode": "static",
    "mtu": 1500,
    "initiator": "response-only",
    "auth_mode": "psk",
    "psk": " Ünï\\'\"€ ",
    "dpd_action": "restart-by-peer",
    "dpd_interval": 30,
    "dpd_timeout": 120,
    "status": "ACTIVE",
    "admin_state_up": True,
    "vpnservice_id": "service",
    "ikepolicy_id": "ike",
    "ipsecpolicy_id": "ipsec",
}
GROUP = {**_OWNED, "id": "local", "endpoint_type": "subnet"}
GATEWAY = {
    "id": "gateway",
    "project_id": "project",
    "router_id": "router",
    "status": "ACTIVE",
    "gw_port_id": "port",
    "transit_port_id": "port",
    "transit_network_id": "network",
    "transit_subnet_id": "subnet",
}


def schema(release):
    """The SQL that builds a release's tables, version table included."""
    files = sorted((_HERE / "schemas").glob("*.sql"))
    layers = [file.read_text() for file in files if file.stem <= release]
    if release != OLD_NEUTRON:
        layers.append(
            "CREATE TABLE alembic_version_vpnaas"
            " (version_num varchar(32) NOT NULL PRIMARY KEY);"
            "INSERT INTO alembic_version_vpnaas"
            f" VALUES ('{EXPAND_HEADS[release]}'), ('{CONTRACT_HEAD}');"
        )
    return "\n".join(["SET FOREIGN_KEY_CHECKS = 0;", *layers])


def fill(database):
    """Put healthy rows in every table that the database has."""
    database.sql((_HERE / "neutron_rows.sql").read_text())
    for table, policy in (
        ("ikepolicies", IKE_POLICY),
        ("ipsecpolicies", IPSEC_POLICY),
    ):
        database.insert(table, *_policies(database, table, policy))
    database.insert("vpnservices", SERVICE)
    database.insert("ipsec_site_connections", CONNECTION)
    database.insert(
        "ipsecpeercidrs",
        {"cidr": "10.2.0.0/24", "ipsec_site_connection_id": "connection"},
        {"cidr": "10.3.0.9/24", "ipsec_site_connection_id": "connection"},
    )
    if "vpn_endpoints" in database.tables():
        _fill_groups(database)
    if "vpn_ext_gws" in database.tables():
        database.insert("vpn_ext_gws", GATEWAY)
        database.insert(
            "routervpnagentbindings",
            {"router_id": "router", "vpn_agent_id": "agent"},
        )


def fill_added_tables(database):
    """Put a row in each table that upstream does not have."""
    database.insert(
        "vpn_router_locks", {"router_id": "router", "times_taken": 3}
    )
    database.insert(
        "vpn_agent_hosts", {"host": "node", "heard_at": "2026-01-02 03:04:05"}
    )
    database.insert("vpn_disabled_agents", {"agent_id": "agent"})
    database.insert(
        "vpn_subnet_locks", {"subnet_id": "subnet", "times_taken": 2}
    )
    database.insert("vpn_pending_notifications", {"id": 1, "entries": "[]"})
    # Each of these tables takes the fields that it has a column for.
    fields = {
        **dict.fromkeys(
            ("id", "name", "certificate", "entry_key", "kind"), "x"
        ),
        **dict.fromkeys(("bytes_in", "bytes_out", "position", "times"), 1),
        **dict.fromkeys(("packets_in", "packets_out"), 1),
        **dict.fromkeys(("expires_at", "updated_at"), "2026-01-02 03:04:05"),
        **dict.fromkeys(("first_at", "last_at"), "2026-01-02 03:04:05"),
        "connection_id": "connection",
    }
    for table in (
        *("vpn_certificates", "vpn_chores"),
        *("vpn_connection_traffic", "vpn_connection_history"),
    ):
        database.insert(table, fields)


def _policies(database, table, base):
    """The policy in use, then unused ones that hold every other value.

    MySQL stores an enum by its position, which the migrations shift.
    """
    enums = database.enums(table)
    # Each column's first algorithm is its weakest.
    weakest = {
        column: enums[column][0]
        for column in ("auth_algorithm", "encryption_algorithm")
    }
    yield {**base, **weakest}
    numbers = itertools.count()
    for column, values in enums.items():
        for value in values:
            unused = f"unused-{next(numbers)}"
            yield {**base, **weakest, "id": unused, column: value}


def _fill_groups(database):
    database.insert(
        "vpn_endpoint_groups",
        GROUP,
        {**GROUP, "id": "peer", "endpoint_type": "cidr"},
    )
    database.insert(
        "vpn_endpoints",
        {"endpoint": "subnet", "endpoint_group_id": "local"},
        {"endpoint": "10.4.0.0/24", "endpoint_group_id": "peer"},
    )
    database.insert(
        "vpnservices", {**SERVICE, "id": "with-groups", "subnet_id": None}
    )
    database.insert(
        "ipsec_site_connections",
        {
            **CONNECTION,
            "id": "with-groups",
            "vpnservice_id": "with-groups",
            "local_ep_group_id": "local",
            "peer_ep_group_id": "peer",
        },
    )
