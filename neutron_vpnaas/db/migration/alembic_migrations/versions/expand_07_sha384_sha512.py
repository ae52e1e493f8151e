"""Allow SHA-384 and SHA-512."""

from neutron_vpnaas.db.migration import repeatable

revision = "38893903cbde"
down_revision = "52783a36bd67"


def upgrade() -> None:
    for table in ("ikepolicies", "ipsecpolicies"):
        repeatable.widen_enum(
            table, "auth_algorithm", "sha1", "sha256", "sha384", "sha512"
        )
