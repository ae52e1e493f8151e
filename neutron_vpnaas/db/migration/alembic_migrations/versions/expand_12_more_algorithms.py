"""Allow more AES modes and Diffie-Hellman groups."""

from neutron_vpnaas.db.migration import repeatable

revision = "b18aab30fddc"
down_revision = "22e0145ac80b"
neutron_milestone = ("2025.1", "2025.2", "2026.1")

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
PFS = tuple(f"group{number}" for number in (2, 5, *range(14, 32)))


def upgrade() -> None:
    for table in ("ikepolicies", "ipsecpolicies"):
        repeatable.widen_enum(table, "auth_algorithm", *AUTH)
        repeatable.widen_enum(table, "encryption_algorithm", *ENCRYPTION)
        repeatable.widen_enum(table, "pfs", *PFS)
