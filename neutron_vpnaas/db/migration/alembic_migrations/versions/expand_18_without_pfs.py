"""Store that an IPsec policy has no PFS, outside upstream's enum."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "a3f1c86d52e0"
down_revision = "4d9b7f20ac65"


def upgrade() -> None:
    repeatable.add_column(
        "ipsecpolicies", sa.Column("without_pfs", sa.Boolean)
    )
