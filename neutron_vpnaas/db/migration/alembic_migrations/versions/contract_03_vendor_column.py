"""Hold the id of a change to a vendor driver's table, which is not ours."""

revision = "2c82e782d734"
down_revision = "333dfd6afaa2"


def upgrade() -> None:
    pass
