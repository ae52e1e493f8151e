"""Store additional proposals, and the key that a rotation replaces."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from neutron_vpnaas.db.migration import repeatable

revision = "7c2e95b1d4a8"
down_revision = "a3f1c86d52e0"

_KEY = sa.String(255).with_variant(
    mysql.VARCHAR(255, charset="utf8mb4", collation="utf8mb4_bin"),
    "mysql",
    "mariadb",
)


def upgrade() -> None:
    for table in ("ikepolicies", "ipsecpolicies"):
        repeatable.add_column(
            table, sa.Column("additional_proposals", sa.Text)
        )
    for name, kind in (
        ("previous_psk", _KEY),
        ("previous_psk_expires_at", sa.DateTime()),
        ("rotation_digest", sa.String(64)),
    ):
        repeatable.add_column("ipsec_site_connections", sa.Column(name, kind))
