"""Allow IKEv1 aggressive mode."""

from neutron_vpnaas.db.migration import repeatable

revision = "5f884db48ba9"
down_revision = "95601446dbcc"
neutron_milestone = ("2023.2",)


def upgrade() -> None:
    repeatable.widen_enum(
        "ikepolicies", "phase1_negotiation_mode", "main", "aggressive"
    )
