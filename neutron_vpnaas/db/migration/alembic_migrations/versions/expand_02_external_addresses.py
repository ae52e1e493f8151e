"""Add the external addresses of a service."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "24f28869838b"
down_revision = "30018084ed99"


def upgrade() -> None:
    repeatable.add_column(
        "vpnservices", sa.Column("external_v4_ip", sa.String(16))
    )
    repeatable.add_column(
        "vpnservices", sa.Column("external_v6_ip", sa.String(64))
    )
