"""What agents run, read with a fixed number of statements."""

import collections
from collections.abc import Iterable
import dataclasses
import functools
import itertools
import operator
from typing import Any

from neutron.db import models_v2
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _pfs
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import models
from neutron_vpnaas.ike import _capabilities

Columns = dict[str, Any]

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
_Endpoint = models.VPNEndpoint
_PeerCidr = models.IPsecPeerCidr
_Subnet = models_v2.Subnet
# No agent needs these two, and every fetch would pay for parsing them.
_TIMESTAMPS = ("created_at", "updated_at")
COLUMNS = [
    [c for c in model.__table__.columns if c.name not in _TIMESTAMPS]
    for model in (_Service, _Connection, models.IKEPolicy, models.IPsecPolicy)
]


@dataclasses.dataclass(frozen=True)
class StoredConnection:
    """A connection and all that it refers to, decrypted and unchecked."""

    service: Columns
    connection: Columns = dataclasses.field(repr=False)
    ikepolicy: Columns
    ipsecpolicy: Columns
    # None stands for a subnet that no longer exists.
    local_cidrs: list[str | None]
    peer_cidrs: list[str]
    # This has chain, private_key, ca and crl, if it uses certificates.
    certificate: Columns | None = dataclasses.field(default=None, repr=False)

    @property
    def capabilities(self) -> frozenset[str]:
        """Name what a host needs in order to run it."""
        policies = self.ikepolicy, self.ipsecpolicy
        return _capabilities.required(
            self.connection,
            self.ipsecpolicy["pfs"],
            any(each.get("additional_proposals") for each in policies),
            any(each.get("additional_key_exchange") for each in policies),
        )


@dataclasses.dataclass(frozen=True)
class Subnets:
    """The two sides of a connection, as stored and unchecked."""

    router_id: str
    connection_id: str
    # This is False when the connection or its service is disabled.
    enabled: bool
    local_cidrs: list[str | None]
    peer_cidrs: list[str]


def connections(
    session: Session, among: sa.ColumnElement[bool]
) -> list[StoredConnection]:
    """Give the connections of the services that match the condition."""
    rows = session.execute(_connections().where(among)).all()
    if not rows:
        return []
    local, peer, inline = _cidr_lists(session, among)
    names = [[column.name for column in table] for table in COLUMNS]
    found = []
    certificate_ids = operator.itemgetter(
        *map(rows[0]._fields.index, ("local_certificate_id", "peer_ca_id"))
    )
    pairs = certificates(session, map(certificate_ids, rows))
    for row in rows:
        values = iter(row)
        service, connection, ikepolicy, ipsecpolicy = (
            dict(zip(keys, values, strict=False)) for keys in names
        )
        ipsecpolicy["pfs"] = _pfs.of(ipsecpolicy)
        key = connection["id"]
        if service["subnet_id"]:
            sides = [next(values)], inline[key]
        else:
            sides = local[key], peer[key]
        found.append(
            StoredConnection(
                service,
                _secrets.opened(connection),
                ikepolicy,
                ipsecpolicy,
                *sides,
                pairs.get(certificate_ids(row)),
            )
        )
    return found


@functools.cache
def _connections() -> sa.Select[Any]:
    query = joined(*itertools.chain(*COLUMNS), _Subnet.cidr)
    return query.order_by(_Service.id, _Connection.id)


def joined(*columns: Any) -> sa.Select[Any]:
    """Select from each connection, its service, policies and subnet."""
    return (
        sa.select(*columns)
        .select_from(_Connection)
        .join(_Service)
        .join(models.IKEPolicy)
        .join(models.IPsecPolicy)
        .outerjoin(_Subnet, _Subnet.id == _Service.subnet_id)
    )


def certificates(
    session: Session, pairs: Iterable[tuple[str, str]]
) -> dict[tuple[str, str], Columns]:
    """Give what authenticates the connections, by their two certificates."""
    pairs = {pair for pair in pairs if all(pair)}
    if not pairs:
        return {}
    table = models.VPNCertificate.__table__
    query = sa.select(table).where(table.c.id.in_(set().union(*pairs)))
    found = {each.id: each for each in session.execute(query)}
    return {
        (own, ca): {
            "chain": found[own].certificate,
            "private_key": _secrets.decrypt(
                found[own].encrypted_private_key or ""
            ),
            "ca": found[ca].certificate,
            "crl": found[ca].crl,
        }
        for own, ca in pairs
    }


def connections_of_router(
    session: Session, router_id: str
) -> list[StoredConnection]:
    return connections(session, _Service.router_id == router_id)


def subnets(session: Session, among: sa.ColumnElement[bool]) -> list[Subnets]:
    """Give the subnets of the connections, without reading their keys."""
    rows = session.execute(
        sa.select(
            _Service.router_id,
            _Connection.id,
            _Service.admin_state_up & _Connection.admin_state_up,
            _Service.subnet_id,
            _Subnet.cidr,
        )
        .select_from(_Connection)
        .join(_Service)
        .outerjoin(_Subnet, _Subnet.id == _Service.subnet_id)
        .where(among)
    ).all()
    if not rows:
        return []
    local, peer, inline = _cidr_lists(session, among)
    return [
        Subnets(
            router_id,
            id_,
            bool(enabled),
            [cidr] if subnet_id else local[id_],
            inline[id_] if subnet_id else peer[id_],
        )
        for router_id, id_, enabled, subnet_id, cidr in rows
    ]


def required_capabilities(session: Session, router_id: str) -> frozenset[str]:
    """Name what a host needs in order to run all of a router's VPNs."""
    rows = session.execute(
        sa.select(
            *(getattr(_Connection, name) for name in _capabilities.COLUMNS),
            _pfs.EXPRESSION.label("pfs"),
            sa.or_(
                models.IKEPolicy.additional_proposals.is_not(None),
                models.IPsecPolicy.additional_proposals.is_not(None),
            ).label("has_more"),
            sa.or_(
                models.IKEPolicy.additional_key_exchange.is_not(None),
                models.IPsecPolicy.additional_key_exchange.is_not(None),
            ).label("has_exchange"),
        )
        .join_from(_Connection, _Service)
        .join(models.IKEPolicy)
        .join(models.IPsecPolicy)
        .where(_Service.router_id == router_id)
    )
    found = [dict(row) for row in rows.mappings()]
    needs = (
        _capabilities.required(
            row, row["pfs"], row["has_more"], row["has_exchange"]
        )
        for row in found
    )
    return _capabilities.required_together(found).union(*needs)


def _cidr_lists(
    session: Session, among: sa.ColumnElement[bool]
) -> list[dict[str, list[Any]]]:
    """Give each connection's local group, peer group and own peer CIDRs."""
    lists: list[dict[str, list[Any]]] = []
    for query in _cidr_queries():
        lists.append(collections.defaultdict(list))
        for connection_id, cidr in session.execute(query.where(among)).all():
            lists[-1][connection_id].append(cidr)
    return lists


@functools.cache
def _cidr_queries() -> list[Any]:
    matching = (
        sa.select(_Connection.id).select_from(_Connection).join(_Service)
    )

    def members(group_id: Any) -> Any:
        return matching.join(
            _Endpoint, _Endpoint.endpoint_group_id == group_id
        ).order_by(_Endpoint.position, _Endpoint.endpoint)

    return [
        members(_Connection.local_ep_group_id)
        .outerjoin(_Subnet, _Subnet.id == _Endpoint.endpoint)
        .add_columns(_Subnet.cidr),
        members(_Connection.peer_ep_group_id).add_columns(_Endpoint.endpoint),
        matching.join(_Connection.peer_cidrs)
        .order_by(_PeerCidr.position, _PeerCidr.cidr)
        .add_columns(_PeerCidr.cidr),
    ]
