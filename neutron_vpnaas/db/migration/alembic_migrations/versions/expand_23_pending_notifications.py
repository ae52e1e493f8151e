"""Store the notifications of changed statuses until they are sent."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from neutron_vpnaas.db.migration import repeatable

revision = "6b0e3d94f7a2"
down_revision = "d17f4b8a3c56"


def upgrade() -> None:
    repeatable.create_table(
        "vpn_pending_notifications",
        sa.Column(
            "id",
            sa.BigInteger().with_variant(sa.Integer, "sqlite"),
            primary_key=True,
            autoincrement=True,
        ),
        sa.Column(
            "entries",
            sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql", "mariadb"),
            nullable=False,
        ),
        sa.Column("claimed_at", sa.DateTime),
        sa.Column("claimed_by", sa.String(36)),
    )
