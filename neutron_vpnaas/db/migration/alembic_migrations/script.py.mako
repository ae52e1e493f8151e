"""${message}"""

import sqlalchemy as sa

from neutron_vpnaas.db.migration import repeatable

revision = "${up_revision}"
down_revision = "${down_revision}"


def upgrade() -> None:
    pass
