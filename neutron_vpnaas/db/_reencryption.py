"""Storing every secret anew: under the first key, or in clear.

Each row has a transaction of its own, and is locked in it. So servers may
keep running, and a run that is killed leaves every row whole.
"""

from collections.abc import Iterator
import dataclasses

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
import sqlalchemy as sa

from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried

_Connection = models.IPsecSiteConnection
_Certificate = models.VPNCertificate
_SECRETS = (
    "ppk",
    *(p + name for p in _tunnels.PREFIXES for name in ("psk", "previous_psk")),
)


@dataclasses.dataclass(frozen=True)
class Outcome:
    kind: str
    id: str
    # The secrets that no key decrypts. They are left as they are.
    lost: list[str]
    # How many of its pre-shared keys are in clear now.
    in_clear: int = 0


def rewrite(context: Context, write_back: bool) -> Iterator[Outcome]:
    """Only `write_back` puts a pre-shared key that is encrypted in clear."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        connections = session.scalars(sa.select(_Connection.id)).all()
        certificates = session.scalars(
            sa.select(_Certificate.id).where(
                _Certificate.encrypted_private_key.is_not(None)
            )
        ).all()
    for id_ in connections:
        yield _connection(context, id_, write_back)
    for id_ in certificates:
        yield Outcome("certificate", id_, _certificate(context, id_))


@retried
def _connection(context: Context, id_: str, write_back: bool) -> Outcome:
    with db_api.CONTEXT_WRITER.using(context) as session:
        if not (stored := session.get(_Connection, id_, with_for_update=True)):
            return Outcome("connection", id_, [])
        row = _secrets.opened(stored.column_values())
        present = [name for name in _SECRETS if row[name]]
        encrypt_psk = not write_back and bool(
            cfg.CONF.vpnaas.encrypt_pre_shared_keys
            or stored.encrypted_psk
            or stored.second_encrypted_psk
        )
        stored.update(_secrets.columns(row, present, encrypt_psk))
    lost = [name for name in present if not _secrets.known(row[name])]
    in_clear = set() if encrypt_psk else set(present) - {"ppk", *lost}
    return Outcome("connection", id_, lost, len(in_clear))


@retried
def _certificate(context: Context, id_: str) -> list[str]:
    with db_api.CONTEXT_WRITER.using(context) as session:
        stored = session.get(_Certificate, id_, with_for_update=True)
        if not (stored and stored.encrypted_private_key):
            return []
        key = _secrets.decrypt(stored.encrypted_private_key)
        stored.encrypted_private_key = _secrets.encrypt("private_key", key)
    return [] if _secrets.known(key) else ["private_key"]
