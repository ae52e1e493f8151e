"""Store peer names, any key, long CIDRs, the order of lists, and reasons.

Servers of release 29.0.0 keep working: columns only grow, and new ones are
nullable.
"""

from alembic import op
import sqlalchemy as sa
from sqlalchemy.dialects import mysql

from neutron_vpnaas.db.migration import repeatable

revision = "7c1e5a90d4b3"
down_revision = "842256a43ce2"

AUTH = ("sha1", "sha256", "sha384", "sha512", "aes-xcbc", "aes-cmac")
AES_MODES = (
    "",
    "-ctr",
    "-ccm-8",
    "-ccm-12",
    "-ccm-16",
    "-gcm-8",
    "-gcm-12",
    "-gcm-16",
)
ENCRYPTION = (
    "3des",
    *(f"aes-{bits}{mode}" for mode in AES_MODES for bits in (128, 192, 256)),
)


def upgrade() -> None:
    # Release 29.0.0 may have taken sha1 and 3des out.
    for table in ("ikepolicies", "ipsecpolicies"):
        repeatable.widen_enum(table, "auth_algorithm", *AUTH)
        repeatable.widen_enum(table, "encryption_algorithm", *ENCRYPTION)

    table = "ipsec_site_connections"
    for name, kind in (
        ("peer_hostname", sa.String(255)),
        ("strict", sa.Boolean()),
        ("status_reason", sa.String(64)),
        ("status_detail", sa.String(1024)),
        ("status_changed_at", sa.DateTime()),
    ):
        repeatable.add_column(table, sa.Column(name, kind))
    op.alter_column(
        table,
        "psk",
        type_=mysql.VARCHAR(255, charset="utf8mb4", collation="utf8mb4_bin"),
        existing_nullable=False,
    )

    op.alter_column(
        "ipsecpeercidrs", "cidr", type_=sa.String(64), existing_nullable=False
    )
    for table in ("ipsecpeercidrs", "vpn_endpoints"):
        repeatable.add_column(table, sa.Column("position", sa.Integer))

    for name in ("claimed_at", "unbound_at"):
        repeatable.add_column("vpn_ext_gws", sa.Column(name, sa.DateTime))
