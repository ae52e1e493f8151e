"""Leave connections without endpoint groups as they are: they still work."""

revision = "2cb4ee992b41"
down_revision = "2c82e782d734"
depends_on = ("28ee739a7e4b",)


def upgrade() -> None:
    pass
