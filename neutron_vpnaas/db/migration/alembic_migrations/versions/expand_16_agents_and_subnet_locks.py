"""Store which OVN agents take no new routers, and add the subnets' locks."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "e83a61f4c09d"
down_revision = "b52d08c6e1f7"


def upgrade() -> None:
    repeatable.create_table(
        "vpn_disabled_agents",
        sa.Column("agent_id", sa.String(36), primary_key=True),
    )
    repeatable.create_table(
        "vpn_subnet_locks",
        sa.Column(
            "subnet_id",
            sa.String(36),
            sa.ForeignKey("subnets.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("times_taken", sa.BigInteger, nullable=False),
    )
