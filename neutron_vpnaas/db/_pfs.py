"""How an IPsec policy without PFS is stored.

Upstream's servers fail on a value that their enum lacks. So the column `pfs`
holds a stand-in, and the column `without_pfs` says that it is one. If upstream
writes another group, that group counts again.
"""

from collections.abc import Mapping
from typing import Any

import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas.db import models

# Every daemon has this group, and few policies name it.
STAND_IN = "group15"

_Policy = models.IPsecPolicy
EXPRESSION = sa.case(
    (_Policy.without_pfs & (_Policy.pfs == STAND_IN), constants.NO_PFS),
    else_=sa.type_coerce(_Policy.pfs, sa.String),
)


def columns(pfs: str) -> dict[str, Any]:
    if pfs == constants.NO_PFS:
        return {"pfs": STAND_IN, "without_pfs": True}
    return {"pfs": pfs, "without_pfs": None}


def of(policy: Mapping[str, Any] | models.IPsecPolicy) -> str:
    """Give the value that the API shows."""
    is_off = policy["without_pfs"] and policy["pfs"] == STAND_IN
    return constants.NO_PFS if is_off else str(policy["pfs"])
