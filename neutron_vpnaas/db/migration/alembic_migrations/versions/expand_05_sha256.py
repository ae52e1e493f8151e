"""Allow SHA-256."""

from neutron_vpnaas.db.migration import repeatable

revision = "fe637dc3f042"
down_revision = "28ee739a7e4b"


def upgrade() -> None:
    for table in ("ikepolicies", "ipsecpolicies"):
        repeatable.widen_enum(table, "auth_algorithm", "sha1", "sha256")
