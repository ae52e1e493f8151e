"""Store certificates, encrypted secrets, and post-quantum settings."""

import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from neutron_vpnaas.db.migration import repeatable

revision = "9a4c6f02e7b1"
down_revision = "5e8b3d17c9a2"

_LONG_TEXT = sa.Text().with_variant(mysql.MEDIUMTEXT(), "mysql", "mariadb")


def upgrade() -> None:
    repeatable.create_table(
        "vpn_certificates",
        sa.Column("id", sa.String(36), primary_key=True),
        sa.Column("project_id", sa.String(255)),
        sa.Column("name", sa.String(255)),
        sa.Column("description", sa.String(255)),
        sa.Column("certificate", sa.Text, nullable=False),
        sa.Column("encrypted_private_key", sa.Text),
        sa.Column("crl", _LONG_TEXT),
        sa.Column("expires_at", sa.DateTime, nullable=False),
        sa.Column("expiry_notified_at", sa.DateTime),
    )
    repeatable.add_index("vpn_certificates", "project_id")

    table = "ipsec_site_connections"
    for name in ("local_certificate_id", "peer_ca_id"):
        repeatable.add_column(table, sa.Column(name, sa.String(36)))
        repeatable.add_foreign_key(table, name, "vpn_certificates")
    repeatable.add_column(table, sa.Column("ppk_id", sa.String(255)))
    for name in (
        *("encrypted_ppk", "encrypted_psk", "encrypted_previous_psk"),
        *("second_encrypted_psk", "second_encrypted_previous_psk"),
    ):
        repeatable.add_column(table, sa.Column(name, sa.Text))

    for table in ("ikepolicies", "ipsecpolicies"):
        repeatable.add_column(
            table, sa.Column("additional_key_exchange", sa.String(16))
        )
