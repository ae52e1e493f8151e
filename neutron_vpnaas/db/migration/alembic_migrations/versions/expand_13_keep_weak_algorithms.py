"""Keep the policies that use SHA-1 or 3DES.

Under this id, release 29.0.0 rewrites them to SHA-256 and AES-256. That breaks
their tunnels, because the remote gateway still has the old values.
"""

revision = "842256a43ce2"
down_revision = "b18aab30fddc"


def upgrade() -> None:
    pass
