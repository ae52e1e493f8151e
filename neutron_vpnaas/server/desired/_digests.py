"""A digest for each router, of all that decides its part of a reply.

It is taken from the rows themselves, so it follows whoever writes them.
"""

from collections.abc import Collection
import hashlib

from oslo_config import cfg
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import _source
from neutron_vpnaas.db import hosting
from neutron_vpnaas.server import providers

_LENGTH = 24


def by_router(
    session: Session,
    driver: providers.Driver,
    among: sa.ColumnElement[bool],
    capabilities: Collection[str],
) -> dict[str, str]:
    """Give none for a driver whose checks we do not know."""
    check = driver.check_networks
    if not check.__module__.startswith("neutron_vpnaas."):
        return {}
    # Other code may make another reply of the same rows.
    common = (
        *(_source.digest(), check.__module__, sorted(capabilities)),
        cfg.CONF.vpnaas.lenient_adopted_connections,
        list(cfg.CONF.vpnaas.secret_keys),
    )
    start = hashlib.sha256(repr(common).encode())
    contents = hosting.contents(session, among)
    wiring = {}
    if contents and isinstance(driver, providers.HasWiring):
        wiring = driver.wiring(session, list(contents))
    digests = {}
    for router_id, parts in contents.items():
        digest = start.copy()
        digest.update(b"".join(sorted(parts)))
        digest.update(repr(wiring.get(router_id)).encode())
        digests[router_id] = digest.hexdigest()[:_LENGTH]
    return digests
