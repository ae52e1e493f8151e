"""Add the bindings of routers to OVN VPN agents."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "3b739d6906cf"
down_revision = "5f884db48ba9"


def upgrade() -> None:
    repeatable.create_table(
        "routervpnagentbindings",
        sa.Column(
            "router_id",
            sa.String(36),
            sa.ForeignKey("routers.id", ondelete="CASCADE"),
            primary_key=True,
            unique=True,
        ),
        sa.Column("vpn_agent_id", sa.String(36), primary_key=True),
    )
