"""Start the branch that may run while servers are up."""

revision = "30018084ed99"
down_revision = "kilo"
branch_labels = ("expand",)


def upgrade() -> None:
    pass
