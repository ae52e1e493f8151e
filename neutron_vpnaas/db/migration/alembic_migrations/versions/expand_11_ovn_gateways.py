"""Add the VPN gateways of OVN routers."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "22e0145ac80b"
down_revision = "3b739d6906cf"
neutron_milestone = ("2024.1", "2024.2")


def _part(name: str, table: str) -> sa.Column[str]:
    key = sa.ForeignKey(f"{table}.id", ondelete="SET NULL")
    return sa.Column(name, sa.String(36), key)


def upgrade() -> None:
    repeatable.create_table(
        "vpn_ext_gws",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("project_id", sa.String(255)),
        sa.Column(
            "router_id",
            sa.String(36),
            sa.ForeignKey("routers.id"),
            nullable=False,
            unique=True,
        ),
        sa.Column("status", sa.String(16), nullable=False),
        _part("gw_port_id", "ports"),
        _part("transit_port_id", "ports"),
        _part("transit_network_id", "networks"),
        _part("transit_subnet_id", "subnets"),
    )
    repeatable.add_index("vpn_ext_gws", "project_id")
