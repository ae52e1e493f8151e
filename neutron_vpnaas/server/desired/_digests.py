"""A digest for each router, of all that decides its part of a reply.

It is taken from the rows themselves, so it follows whoever writes them.
"""

from collections.abc import Callable
from collections.abc import Collection
import hashlib

from oslo_config import cfg
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import _source
from neutron_vpnaas.db import _contents
from neutron_vpnaas.server import providers

_LENGTH = 24


def by_router(
    session: Session,
    driver: providers.Driver,
    among: sa.ColumnElement[bool],
    capabilities: Collection[str],
) -> dict[str, str]:
    """Give none for a driver whose checks or wiring we do not know."""
    check, wiring = driver.check_networks, getattr(driver, "wiring", None)
    if not is_ours(check) or (wiring and not is_ours(wiring)):
        return {}
    # Other code may make another reply of the same rows.
    common = (
        *(_source.digest(), check.__module__, sorted(capabilities)),
        cfg.CONF.vpnaas.lenient_adopted_connections,
        list(cfg.CONF.vpnaas.secret_keys),
    )
    start = hashlib.sha256(repr(common).encode())
    stored = getattr(driver, "stored_wiring", None)
    contents = _contents.read(session, among, stored and stored())
    digests = {}
    for router_id, parts in contents.items():
        digest = start.copy()
        digest.update(b"\0".join(sorted(parts)))
        digests[router_id] = digest.hexdigest()[:_LENGTH]
    return digests


def is_ours(method: Callable[..., object]) -> bool:
    return method.__module__.startswith("neutron_vpnaas.")
