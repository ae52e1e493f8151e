"""Let a connection name endpoint groups in place of its service's subnet."""

from alembic import op
import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "28ee739a7e4b"
down_revision = "41b509d10b5e"


def upgrade() -> None:
    table = "ipsec_site_connections"
    for column in ("local_ep_group_id", "peer_ep_group_id"):
        repeatable.add_column(table, sa.Column(column, sa.String(36)))
        repeatable.add_foreign_key(table, column, "vpn_endpoint_groups")
    op.alter_column(
        "vpnservices", "subnet_id", existing_type=sa.String(36), nullable=True
    )
