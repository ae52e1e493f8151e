"""Mark the point where the two branches part."""

revision = "kilo"
down_revision = "3ea02b2a773e"


def upgrade() -> None:
    pass
