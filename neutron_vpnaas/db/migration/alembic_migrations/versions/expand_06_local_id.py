"""Add the local identity of a connection."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "52783a36bd67"
down_revision = "fe637dc3f042"


def upgrade() -> None:
    repeatable.add_column(
        "ipsec_site_connections", sa.Column("local_id", sa.String(255))
    )
