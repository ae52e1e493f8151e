"""Add the flavor of a service."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "95601446dbcc"
down_revision = "38893903cbde"


def upgrade() -> None:
    repeatable.add_column("vpnservices", sa.Column("flavor_id", sa.String(36)))
    repeatable.add_foreign_key(
        "vpnservices", "flavor_id", "flavors", name="fk_vpnservices_flavors_id"
    )
