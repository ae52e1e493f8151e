"""Who uses what, whichever project they belong to."""

from neutron.db import models_v2
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
_Endpoint = models.VPNEndpoint
_Group = models.VPNEndpointGroup

_REFERENCES: dict[type[models.Resource], tuple[str, ...]] = {
    _Service: ("vpnservice_id",),
    models.IKEPolicy: ("ikepolicy_id",),
    models.IPsecPolicy: ("ipsecpolicy_id",),
    _Group: ("local_ep_group_id", "peer_ep_group_id"),
    models.VPNCertificate: ("local_certificate_id", "peer_ca_id"),
}


def references(row: models.Resource) -> tuple[str, ...]:
    """Name the columns by which a connection can refer to the row."""
    return _REFERENCES[type(row)]


def has_connections(session: Session, row: models.Resource) -> bool:
    """Say whether a connection refers to the row."""
    refers = _refers_to(type(row), row.id)
    return bool(session.scalar(sa.select(sa.exists().where(refers))))


def routers(
    session: Session, model: type[models.Resource], row_id: str
) -> set[str]:
    """Name the routers whose connections refer to the row."""
    query = sa.select(_Service.router_id).join(_Connection).distinct()
    return set(session.scalars(query.where(_refers_to(model, row_id))))


def connections(session: Session, row: models.Resource) -> list[_Connection]:
    query = sa.select(_Connection).where(_refers_to(type(row), row.id))
    return list(session.scalars(query.order_by(_Connection.id)))


def _refers_to(
    model: type[models.Resource], row_id: str
) -> sa.ColumnElement[bool]:
    columns = (getattr(_Connection, name) for name in _REFERENCES[model])
    return sa.or_(*(column == row_id for column in columns))


def service_on_router(
    session: Session, router_id: str, subnet_id: str | None = None
) -> str | None:
    """Name one of the router's services, of that subnet if one is given."""
    query = sa.select(_Service.id).where(_Service.router_id == router_id)
    if subnet_id:
        query = query.where(_Service.subnet_id == subnet_id)
    return session.scalar(query.limit(1))


def connection_with_subnet(
    session: Session, router_id: str, subnet_id: str
) -> str | None:
    """Name a connection on the router whose local group has the subnet."""
    return session.scalar(
        sa.select(_Connection.id)
        .join(_Service)
        .join(
            _Endpoint,
            _Endpoint.endpoint_group_id == _Connection.local_ep_group_id,
        )
        .where(_Service.router_id == router_id)
        .where(_Endpoint.endpoint == subnet_id)
        .limit(1)
    )


def inside_addresses(session: Session, router_id: str) -> dict[str, str]:
    """Give the connection of each inside address on the router."""
    columns = (
        getattr(_Connection, prefix + name)
        for prefix in _tunnels.PREFIXES
        for name in _tunnels.INSIDE
    )
    query = sa.select(_Connection.id, *columns).join(_Service)
    rows = session.execute(query.where(_Service.router_id == router_id))
    return {each: id_ for id_, *found in rows for each in found if each}


def user_of_subnets(
    session: Session, among: sa.ColumnElement[bool]
) -> tuple[str, str] | None:
    """Name one of the matching subnets that is in use, and what uses it."""
    subnet = models_v2.Subnet
    # A transit subnet has to go with its gateway, listed or not.
    is_transit = sa.exists().where(
        models.VPNExtGW.transit_subnet_id == subnet.id
    )
    users = {
        "VPN endpoint group": sa.select(subnet.id, _Group.id)
        .join(_Endpoint, _Endpoint.endpoint == subnet.id)
        .join(_Group, _Group.id == _Endpoint.endpoint_group_id)
        .where(_Group.endpoint_type == "subnet", ~is_transit),
        "VPN service": sa.select(subnet.id, _Service.id).join(
            _Service, _Service.subnet_id == subnet.id
        ),
    }
    for title, query in users.items():
        if row := session.execute(query.where(among).limit(1)).first():
            return row[0], f"{title} {row[1]}"
    return None
