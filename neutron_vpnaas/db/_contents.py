"""All that decides what agents get, as bytes that are only to be compared.

The driver reads one long value faster than a hundred short ones, so the
database joins each row's values.
"""

import collections
from collections.abc import Sequence
import dataclasses
import functools
import hashlib
import itertools
import operator
from typing import Any

from neutron.db import models_v2
from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _packed
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
_Endpoint = models.VPNEndpoint
_PeerCidr = models.IPsecPeerCidr
_Subnet = models_v2.Subnet


@dataclasses.dataclass(frozen=True, eq=False)
class Source:
    # It joins connections and their services to other tables.
    rows: sa.Select[Any]
    columns: Sequence[Any]


CONNECTIONS = sa.select().join_from(_Connection, _Service)
_ENDPOINT = _Connection.id, *_Endpoint.__table__.columns
_SUBNETS = (
    Source(
        CONNECTIONS.join(
            _Endpoint,
            _Endpoint.endpoint_group_id == _Connection.local_ep_group_id,
        ).outerjoin(_Subnet, _Subnet.id == _Endpoint.endpoint),
        (*_ENDPOINT, _Subnet.cidr),
    ),
    Source(
        CONNECTIONS.join(
            _Endpoint,
            _Endpoint.endpoint_group_id == _Connection.peer_ep_group_id,
        ),
        _ENDPOINT,
    ),
    Source(
        CONNECTIONS.join(
            _PeerCidr, _PeerCidr.ipsec_site_connection_id == _Connection.id
        ),
        tuple(_PeerCidr.__table__.columns),
    ),
)


def read(
    session: Session, among: sa.ColumnElement[bool], more: Source | None = None
) -> dict[str, list[bytes]]:
    """Give, by router, bytes for the rows that `hosting.connections` reads.

    They change whenever those do, and when a previous key expires.
    """
    queries = _queries(session.get_bind().dialect, more)
    rows: Any = session.connection().execute(
        sa.union_all(*(query.where(among) for query in queries)),
        {"now": timeutils.utcnow()},
    )
    found, certified = collections.defaultdict(list), []
    for router_id, text, ids in rows.all():
        # SQLite gives text, and MySQL bytes.
        found[router_id].append(
            text.encode() if isinstance(text, str) else text
        )
        if ids:
            certified.append((router_id, tuple(ids.split())))
    pairs = hosting.certificates(session, (pair for _, pair in certified))
    digests = {
        pair: hashlib.sha256(repr((pair, columns)).encode()).digest()
        for pair, columns in pairs.items()
    }
    for router_id, pair in certified:
        found[router_id].append(digests[pair])
    return dict(found)


@functools.cache
def _queries(dialect: sa.Dialect, more: Source | None) -> list[sa.Select[Any]]:
    """Each gives a router, a row as text, and its two certificates if any."""
    now = sa.bindparam("now", type_=sa.DateTime)
    columns = (*itertools.chain(*hosting.COLUMNS), _Subnet.cidr)
    own = _text(dialect, columns) + _quoted(
        _Connection.previous_psk_expires_at > now,
        _Connection.second_previous_psk_expires_at > now,
    )
    pair = _Connection.local_certificate_id + " " + _Connection.peer_ca_id
    return [hosting.joined(_Service.router_id, own, pair)] + [
        each.rows.add_columns(
            _Service.router_id, _text(dialect, each.columns), sa.null()
        )
        for each in (*_SUBNETS, more)
        if each
    ]


def _text(dialect: sa.Dialect, columns: Sequence[Any]) -> Any:
    return _packed.as_text(_quoted(*columns), dialect)


def _quoted(*values: Any) -> Any:
    # The cast lets columns of different collations be joined.
    quoted: list[Any] = [
        sa.func.quote(sa.cast(value, sa.LargeBinary), type_=sa.String)
        for value in values
    ]
    return functools.reduce(operator.add, quoted)
