"""Index the owner of each resource."""

from neutron_vpnaas.db.migration import repeatable

revision = "3ea02b2a773e"
down_revision = "start_neutron_vpnaas"


def upgrade() -> None:
    for table in (
        "ikepolicies",
        "ipsecpolicies",
        "vpnservices",
        "ipsec_site_connections",
    ):
        repeatable.add_index(table, "tenant_id")
