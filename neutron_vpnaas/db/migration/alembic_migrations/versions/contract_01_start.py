"""Start the branch that needs every server stopped."""

revision = "56893333aa52"
down_revision = "kilo"
branch_labels = ("contract",)


def upgrade() -> None:
    pass
