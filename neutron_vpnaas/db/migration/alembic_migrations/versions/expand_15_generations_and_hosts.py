"""Store generations, who reported a status, and what each host can do.

Servers of earlier releases keep working: new columns are nullable, and they
use neither new table.
"""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "b52d08c6e1f7"
down_revision = "7c1e5a90d4b3"


def upgrade() -> None:
    table = "ipsec_site_connections"
    for name in ("generation", "observed_generation", "key_rank"):
        repeatable.add_column(table, sa.Column(name, sa.Integer))
    repeatable.add_column(table, sa.Column("status_host", sa.String(255)))
    repeatable.add_index(table, "status_host")

    repeatable.add_column(
        "vpn_ext_gws", sa.Column("claimed_by", sa.String(255))
    )

    repeatable.create_table(
        "vpn_router_locks",
        sa.Column(
            "router_id",
            sa.String(36),
            sa.ForeignKey("routers.id", ondelete="CASCADE"),
            primary_key=True,
        ),
        sa.Column("times_taken", sa.BigInteger, nullable=False),
    )
    repeatable.create_table(
        "vpn_agent_hosts",
        sa.Column("host", sa.String(255), primary_key=True),
        sa.Column("heard_at", sa.DateTime, nullable=False),
        sa.Column("capabilities", sa.Text),
        sa.Column("resync_interval", sa.Integer),
        sa.Column("reports_since", sa.DateTime),
        sa.Column("disputed_at", sa.DateTime),
        sa.Column("disputed_routers", sa.Text),
    )
