"""Add endpoint groups."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "41b509d10b5e"
down_revision = "24f28869838b"


def upgrade() -> None:
    repeatable.create_table(
        "vpn_endpoint_groups",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("tenant_id", sa.String(255)),
        sa.Column("name", sa.String(255)),
        sa.Column("description", sa.String(255)),
        sa.Column(
            "endpoint_type",
            sa.Enum("subnet", "cidr", "vlan", "network", "router"),
            nullable=False,
        ),
    )
    repeatable.add_index("vpn_endpoint_groups", "tenant_id")
    repeatable.create_table(
        "vpn_endpoints",
        sa.Column("endpoint", sa.String(255), primary_key=True),
        sa.Column(
            "endpoint_group_id",
            sa.String(36),
            sa.ForeignKey("vpn_endpoint_groups.id", ondelete="CASCADE"),
            primary_key=True,
        ),
    )
