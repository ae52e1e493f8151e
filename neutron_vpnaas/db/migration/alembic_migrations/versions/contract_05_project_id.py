"""Rename tenant_id to project_id."""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "b6a2519ab7dc"
down_revision = "2cb4ee992b41"


def upgrade() -> None:
    for table in (
        "ikepolicies",
        "ipsecpolicies",
        "vpnservices",
        "ipsec_site_connections",
        "vpn_endpoint_groups",
    ):
        repeatable.drop_index(table, "tenant_id")
        repeatable.rename_column(
            table, "tenant_id", sa.Column("project_id", sa.String(255))
        )
        repeatable.add_index(table, "project_id")
