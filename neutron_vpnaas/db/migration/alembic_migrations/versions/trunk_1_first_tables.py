"""Create the five original tables.

Neutron itself used to create them, in this shape, whether or not VPNaaS was
installed. Tables that exist are kept, and the later scripts suit both cases.
"""

from typing import Any

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "start_neutron_vpnaas"
down_revision = None


def check_sanity(connection: sa.Connection) -> None:
    if not sa.inspect(connection).has_table("routers"):
        raise SystemExit(
            "Neutron's own tables are missing. Run 'neutron-db-manage "
            "upgrade heads' without --subproject."
        )


def _required(name: str, *definition: Any) -> sa.Column[Any]:
    return sa.Column(name, *definition, nullable=False)


def _reference(name: str, table: str) -> sa.Column[Any]:
    return _required(name, sa.String(36), sa.ForeignKey(f"{table}.id"))


def _create_resource(table: str, *columns: sa.Column[Any]) -> None:
    repeatable.create_table(
        table,
        sa.Column("tenant_id", sa.String(255)),
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("name", sa.String(255)),
        sa.Column("description", sa.String(255)),
        *columns,
    )


def upgrade() -> None:
    auth = sa.Enum("sha1")
    encryption = sa.Enum("3des", "aes-128", "aes-256", "aes-192")
    units = sa.Enum("seconds", "kilobytes")
    pfs = sa.Enum("group2", "group5", "group14")
    _create_resource(
        "ikepolicies",
        _required("auth_algorithm", auth),
        _required("encryption_algorithm", encryption),
        _required("phase1_negotiation_mode", sa.Enum("main")),
        _required("lifetime_units", units),
        _required("lifetime_value", sa.Integer),
        _required("ike_version", sa.Enum("v1", "v2")),
        _required("pfs", pfs),
    )
    _create_resource(
        "ipsecpolicies",
        _required("transform_protocol", sa.Enum("esp", "ah", "ah-esp")),
        _required("auth_algorithm", auth),
        _required("encryption_algorithm", encryption),
        _required("encapsulation_mode", sa.Enum("tunnel", "transport")),
        _required("lifetime_units", units),
        _required("lifetime_value", sa.Integer),
        _required("pfs", pfs),
    )
    _create_resource(
        "vpnservices",
        _required("status", sa.String(16)),
        _required("admin_state_up", sa.Boolean),
        _reference("subnet_id", "subnets"),
        _reference("router_id", "routers"),
    )
    _create_resource(
        "ipsec_site_connections",
        _required("peer_address", sa.String(255)),
        _required("peer_id", sa.String(255)),
        _required("route_mode", sa.String(8)),
        _required("mtu", sa.Integer),
        _required("initiator", sa.Enum("bi-directional", "response-only")),
        _required("auth_mode", sa.String(16)),
        _required("psk", sa.String(255)),
        _required(
            "dpd_action",
            sa.Enum("hold", "clear", "restart", "disabled", "restart-by-peer"),
        ),
        _required("dpd_interval", sa.Integer),
        _required("dpd_timeout", sa.Integer),
        _required("status", sa.String(16)),
        _required("admin_state_up", sa.Boolean),
        _reference("vpnservice_id", "vpnservices"),
        _reference("ipsecpolicy_id", "ipsecpolicies"),
        _reference("ikepolicy_id", "ikepolicies"),
    )
    repeatable.create_table(
        "ipsecpeercidrs",
        sa.Column("cidr", sa.String(32), primary_key=True),
        sa.Column(
            "ipsec_site_connection_id",
            sa.String(36),
            sa.ForeignKey("ipsec_site_connections.id", ondelete="CASCADE"),
            primary_key=True,
        ),
    )
