"""Hold the id of the removal of a vendor driver's table, which is not ours."""

revision = "e50641731f1a"
down_revision = "b6a2519ab7dc"
neutron_milestone = (
    "2023.2",
    "2024.1",
    "2024.2",
    "2025.1",
    "2025.2",
    "2026.1",
)


def upgrade() -> None:
    pass
