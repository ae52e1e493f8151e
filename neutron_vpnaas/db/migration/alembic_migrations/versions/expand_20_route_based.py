"""Store inside addresses, a second tunnel, and the settings of BGP."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from neutron_vpnaas.db.migration import repeatable

revision = "5e8b3d17c9a2"
down_revision = "7c2e95b1d4a8"

_ADDRESS = sa.String(64)
_KEY = sa.String(255).with_variant(
    mysql.VARCHAR(255, charset="utf8mb4", collation="utf8mb4_bin"),
    "mysql",
    "mariadb",
)


def upgrade() -> None:
    for name, kind in (
        ("local_inside_address", _ADDRESS),
        ("peer_inside_address", _ADDRESS),
        ("second_peer_address", _ADDRESS),
        ("second_peer_id", sa.String(255)),
        ("second_local_inside_address", _ADDRESS),
        ("second_peer_inside_address", _ADDRESS),
        ("second_psk", _KEY),
        ("second_previous_psk", _KEY),
        ("second_previous_psk_expires_at", sa.DateTime()),
        ("second_rotation_digest", sa.String(64)),
        ("bgp", sa.Text()),
        ("tunnel_statuses", sa.Text()),
    ):
        repeatable.add_column("ipsec_site_connections", sa.Column(name, kind))
