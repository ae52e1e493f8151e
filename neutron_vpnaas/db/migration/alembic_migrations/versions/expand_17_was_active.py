"""Store whether a connection was ACTIVE when it lost its agent."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "4d9b7f20ac65"
down_revision = "e83a61f4c09d"


def upgrade() -> None:
    repeatable.add_column(
        "ipsec_site_connections", sa.Column("was_active", sa.Boolean)
    )
