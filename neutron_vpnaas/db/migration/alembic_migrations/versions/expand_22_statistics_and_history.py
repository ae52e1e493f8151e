"""Store timestamps, each connection's traffic and uptime, and its history."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "d17f4b8a3c56"
down_revision = "9a4c6f02e7b1"


def upgrade() -> None:
    for table in (
        *("vpnservices", "ikepolicies", "ipsecpolicies", "vpn_certificates"),
        *("vpn_endpoint_groups", "ipsec_site_connections"),
    ):
        for name in ("created_at", "updated_at"):
            repeatable.add_column(table, sa.Column(name, sa.DateTime))
    for name, kind in (
        ("last_host", sa.String(255)),
        ("up_since", sa.DateTime()),
        ("seconds_up", sa.BigInteger()),
        ("status_changes", sa.BigInteger()),
    ):
        repeatable.add_column("ipsec_site_connections", sa.Column(name, kind))

    repeatable.create_table(
        "vpn_connection_traffic",
        sa.Column("connection_id", sa.String(36), primary_key=True),
        *(
            sa.Column(name, sa.BigInteger, nullable=False)
            for name in ("bytes_in", "bytes_out", "packets_in", "packets_out")
        ),
        sa.Column("epochs", sa.Text),
        sa.Column("updated_at", sa.DateTime, nullable=False),
    )
    repeatable.create_table(
        "vpn_connection_history",
        sa.Column("connection_id", sa.String(36), primary_key=True),
        sa.Column("entry_key", sa.String(64), primary_key=True),
        sa.Column("position", sa.BigInteger, nullable=False),
        sa.Column("first_at", sa.DateTime, nullable=False),
        sa.Column("last_at", sa.DateTime, nullable=False),
        sa.Column("times", sa.Integer, nullable=False),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("status", sa.String(16)),
        sa.Column("status_reason", sa.String(64)),
        sa.Column("detail", sa.String(1024)),
        sa.Column("generation", sa.Integer),
        sa.Column("host", sa.String(255)),
    )
    repeatable.add_index("vpn_connection_history", "last_at")
    repeatable.create_table(
        "vpn_chores",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("ran_at", sa.DateTime),
    )
