"""Finding the rows of the API's resources, as a caller may see them."""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import re
from typing import Any
from typing import Generic
from typing import TypeVar

from neutron_lib import exceptions
from neutron_lib.context import Context
from neutron_lib.db import model_query
from neutron_lib.exceptions import vpn as errors
import sqlalchemy as sa
from sqlalchemy import orm

from neutron_vpnaas import exceptions as own_errors
from neutron_vpnaas.db import _pfs
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import models

Row = TypeVar("Row", bound=models.Resource)
Filters = Mapping[str, Sequence[Any]]

_Connection = models.IPsecSiteConnection
_MAX_LIMIT = 2**31 - 1
_SECRET = re.compile(r"_psk$|_digest$|encrypted_")


@dataclasses.dataclass(frozen=True)
class Kind(Generic[Row]):
    name: str
    collection: str
    model: type[Row]
    not_found: type[exceptions.NotFound]
    # What the library's error messages call the id.
    id_argument: str
    # Filters that are not the column of the same name.
    filters: Mapping[str, Any] = dataclasses.field(default_factory=dict)

    def missing(self, row_id: str) -> exceptions.NotFound:
        return self.not_found(**{self.id_argument: row_id})


SERVICE = Kind(
    "vpnservice",
    "vpnservices",
    models.VPNService,
    errors.VPNServiceNotFound,
    "vpnservice_id",
)
IKE_POLICY = Kind(
    "ikepolicy",
    "ikepolicies",
    models.IKEPolicy,
    errors.IKEPolicyNotFound,
    "ikepolicy_id",
)
IPSEC_POLICY = Kind(
    "ipsecpolicy",
    "ipsecpolicies",
    models.IPsecPolicy,
    errors.IPsecPolicyNotFound,
    "ipsecpolicy_id",
    {"pfs": _pfs.EXPRESSION},
)
GROUP = Kind(
    "endpoint_group",
    "endpoint_groups",
    models.VPNEndpointGroup,
    errors.VPNEndpointGroupNotFound,
    "endpoint_group_id",
    {"type": models.VPNEndpointGroup.endpoint_type},
)
CERTIFICATE = Kind(
    "certificate",
    "certificates",
    models.VPNCertificate,
    own_errors.VPNCertificateNotFound,
    "certificate_id",
)
CONNECTION = Kind(
    "ipsec_site_connection",
    "ipsec_site_connections",
    _Connection,
    errors.IPsecSiteConnectionNotFound,
    "ipsec_site_conn_id",
    {
        "peer_address": sa.func.coalesce(
            _Connection.peer_hostname, _Connection.peer_address
        ),
        "router_id": sa.select(models.VPNService.router_id)
        .where(models.VPNService.id == _Connection.vpnservice_id)
        .scalar_subquery(),
        "host": sa.func.coalesce(
            _Connection.status_host, _Connection.last_host
        ),
    },
)


def get(context: Context, kind: Kind[Row], row_id: str) -> Row:
    return _one(context, kind, row_id, lock=None)


def get_to_change(context: Context, kind: Kind[Row], row_id: str) -> Row:
    """Get a row, once no other transaction is changing or using it."""
    return _one(context, kind, row_id, lock={"read": False})


def get_to_use(context: Context, kind: Kind[Row], row_id: str) -> Row:
    """Get a row to refer to, and keep it as it is until the commit."""
    row = _one(context, kind, row_id, lock={"read": True})
    if not may_use(context, row.project_id):
        raise kind.missing(row_id)
    return row


def hold(
    session: orm.Session,
    kind: Kind[Row],
    ids: Iterable[str],
    to_change: bool = False,
) -> None:
    """Keep those of the rows that exist as they are until the commit.

    Unlike loading a row, this does not start the transaction's snapshot.
    """
    if wanted := sorted(ids):
        query = sa.select(kind.model.id).where(kind.model.id.in_(wanted))
        session.execute(query.with_for_update(read=not to_change))


def may_use(context: Context, owner: str | None) -> bool:
    # Seeing all projects, as an auditor does, is no right to build on them.
    return bool(context.can_set_project_id or owner == context.project_id)


def _one(
    context: Context,
    kind: Kind[Row],
    row_id: str,
    lock: Mapping[str, bool] | None,
) -> Row:
    row: Row | None = None
    # MySQL fails on comparing an id with text outside its character set.
    if row_id.isascii():
        query = model_query.query_with_hooks(context, kind.model)
        if lock is not None:
            query = query.with_for_update(**lock)
        row = query.filter(kind.model.id == row_id).one_or_none()
    if row is None:
        raise kind.missing(row_id)
    return row


def page(
    context: Context,
    kind: Kind[Row],
    filters: Filters | None = None,
    sorts: Sequence[tuple[str, bool]] | None = None,
    limit: int | None = None,
    marker: str | None = None,
    page_reverse: bool = False,
) -> list[Row]:
    """Read one page of a list with one statement."""
    order: dict[str, bool] = {}
    for key, ascending in [*(sorts or ()), ("id", True)]:
        name = key.replace("tenant_", "project_")
        if hasattr(kind.model, f"{name}_order"):
            name += "_order"
        order.setdefault(name, ascending)
    query = _filtered(
        context,
        kind,
        filters,
        sorts=list(order.items()),
        marker_obj=get(context, kind, marker) if limit and marker else None,
        page_reverse=page_reverse,
    )
    for name in ("peer_cidrs", "endpoints"):
        if hasattr(kind.model, name):
            query = query.options(orm.joinedload(getattr(kind.model, name)))
    if kind.model is models.VPNService:
        query = query.options(_with_statuses())
    if limit:
        query = query.limit(min(limit, _MAX_LIMIT))
    rows: list[Row] = query.all()
    return rows[::-1] if page_reverse else rows


def _with_statuses() -> Any:
    """Load as much of a service's connections as its summary needs."""
    return orm.joinedload(models.VPNService.connections).options(
        orm.load_only(
            _Connection.name,
            _Connection.project_id,
            _Connection.status,
            _Connection.status_reason,
            _Connection.status_detail,
        ),
        orm.lazyload(_Connection.peer_cidrs),
    )


def count(context: Context, kind: Kind[Row], filters: Filters | None) -> int:
    return int(_filtered(context, kind, filters, field="id").count())


def _filtered(
    context: Context, kind: Kind[Row], filters: Filters | None, **options: Any
) -> Any:
    by_column = {
        name: values
        for name, values in (filters or {}).items()
        # Neutron passes any name if its option filter_validation is off.
        if not _SECRET.search(name)
    }
    conditions = [
        expression.in_(by_column.pop(name))
        for name, expression in kind.filters.items()
        if name in by_column
    ]
    if kind is CONNECTION and "psk" in by_column:
        conditions.append(_has_key(context, by_column.pop("psk")))
    return model_query.get_collection_query(
        context, kind.model, by_column, **options
    ).filter(*conditions)


def _has_key(context: Context, keys: Sequence[str]) -> sa.ColumnElement[bool]:
    """The database cannot compare an encrypted key, so those are read."""
    encrypted = model_query.query_with_hooks(context, _Connection).filter(
        _Connection.encrypted_psk.is_not(None)
    )
    ids = [
        row.id
        for row in encrypted
        if _secrets.opened(row.column_values())["psk"] in keys
    ]
    return _Connection.psk.in_(keys) | _Connection.id.in_(ids)
