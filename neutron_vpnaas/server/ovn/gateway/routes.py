"""The static routes that lead a router's peer CIDRs to its VPN.

Router policies decide which packets take the VPN. The routes give those
packets a route to be rerouted from, catch most of them if a policy is lost,
and are all that upstream has after a switch back.
"""

from collections.abc import Iterable
import ipaddress
from typing import Any

from neutron import quota as quotas
from neutron.db.models import l3 as l3_models
from neutron.quota import resource_registry
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import extraroute
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from oslo_config import cfg
from oslo_db import exception as db_errors
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.ovn.gateway import _router_policies
from neutron_vpnaas.server.ovn.gateway import ipv6_link

_HOPS = _router_policies.NEXT_HOPS
_Route = l3_models.RouterRoute


class NoIpv6Link(Exception):
    """A route is due that has no next hop yet."""


@retried
def update(
    context: Context, router_id: str, *, may_add: bool, quota: bool = True
) -> None:
    """Update them in the caller's transaction, and in OVN."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        if store(context, router_id, may_add=may_add, quota=quota):
            session.expire_all()
            _update_router(context, router_id)


def store(
    context: Context, router_id: str, *, may_add: bool, quota: bool = True
) -> bool:
    """Write the rows in the caller's transaction, and leave OVN for later.

    Say whether any has changed.
    """
    with db_api.CONTEXT_WRITER.using(context) as session:
        wanted = _wanted(session, router_id)
        stored = session.scalars(
            sa.select(_Route).filter_by(router_id=router_id)
        ).all()
        ours = {
            route: (_plain(route.destination), route.nexthop)
            for route in stored
            if route.nexthop in _HOPS.values()
        }
        stale = [route for route, plain in ours.items() if plain not in wanted]
        missing = sorted(wanted - set(ours.values())) if may_add else []
        if _has_ipv6(missing) and not ipv6_link.is_attached(
            session, router_id
        ):
            raise NoIpv6Link
        # A list that only shrinks is never refused, or a lowered quota could
        # make a connection impossible to delete.
        if missing and quota:
            _check_quota(
                context, router_id, len(stored) - len(stale) + len(missing)
            )
        for route in stale:
            session.delete(route)
        session.add_all(
            _Route(router_id=router_id, destination=cidr, nexthop=hop)
            for cidr, hop in missing
        )
        session.flush()
        return bool(stale or missing)


def forget_unused(context: Context, router_id: str) -> None:
    store(context, router_id, may_add=False)


def _check_quota(context: Context, router_id: str, count: int) -> None:
    if resource_registry.get_resource("router_route"):
        owner = neutron_facts.router(context.session, router_id).project_id
        quotas.QUOTAS.limit_check(context, owner, router_route=count)
    # Neutron 28 has an option in place of the quota.
    elif count > (limit := cfg.CONF.max_routes):
        raise extraroute.RoutesExhausted(router_id=router_id, quota=limit)


@retried
def announce(context: Context, router_id: str) -> None:
    """Have Neutron publish the routes, and record their revision in OVN."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        # Neutron would undo in OVN the routes of a change that is under way.
        neutron_facts.lock_router(session, router_id)
        _update_router(context, router_id)


def _update_router(context: Context, router_id: str) -> None:
    """Ask for a retry if the database has undone the transaction meanwhile.

    Neutron only logs the errors of its AFTER_UPDATE subscribers, and on Galera
    any of their statements may end in a deadlock. A savepoint reveals that,
    because it goes with its transaction.
    """
    context.session.execute(sa.text("SAVEPOINT vpn_routes"))
    try:
        directory.get_plugin(plugin_constants.L3).update_router(
            context, router_id, {"router": {}}
        )
    finally:
        try:
            context.session.execute(sa.text("RELEASE SAVEPOINT vpn_routes"))
        except (db_errors.DBError, sa.exc.SQLAlchemyError) as error:
            raise db_errors.RetryRequest(error) from error


def keep(payload: Any) -> None:
    """Refuse a router update that drops a route of a connection."""
    dropped = {
        (_plain(route["destination"]), str(route["nexthop"]))
        for route in (payload.request_body or {}).get("routes_removed", ())
        if str(route["nexthop"]) in _HOPS.values()
    }
    if dropped:
        session = payload.context.session
        if needed := dropped & _wanted(session, payload.resource_id):
            raise exceptions.RouteInUseByVPN(
                destinations=", ".join(sorted(cidr for cidr, _ in needed))
            )


def needs_ipv6(context: Context, router_id: str) -> bool:
    with db_api.CONTEXT_WRITER.using(context) as session:
        return _has_ipv6(_wanted(session, router_id))


def lacking_ipv6(context: Context) -> list[str]:
    """Name the routers whose IPv6 connections upstream has stored."""
    connection, service = models.IPsecSiteConnection, models.VPNService
    in_group = sa.exists().where(
        models.VPNEndpoint.endpoint_group_id == connection.peer_ep_group_id,
        models.VPNEndpoint.endpoint.contains(":"),
    )
    listed = connection.peer_cidrs.any(models.IPsecPeerCidr.cidr.contains(":"))
    routed = sa.select(_Route.router_id).filter_by(nexthop=_HOPS[6])
    query = (
        sa.select(service.router_id)
        .distinct()
        .join_from(service, connection)
        .where(in_group | listed, service.router_id.not_in(routed))
    )
    with db_api.CONTEXT_WRITER.using(context) as session:
        return list(session.scalars(query))


def _has_ipv6(routes: Iterable[tuple[str, str]]) -> bool:
    return any(hop == _HOPS[6] for _, hop in routes)


def _plain(destination: object) -> str:
    """Older releases stored a peer CIDR's host bits in its route."""
    return str(ipaddress.ip_network(str(destination), strict=False))


def _wanted(session: Session, router_id: str) -> set[tuple[str, str]]:
    # Connections that are turned off count too: their traffic must not
    # take the default route in clear.
    return {
        (str(network), _HOPS[network.version])
        for each in hosting.subnets(
            session, models.VPNService.router_id == router_id
        )
        for network in replies.readable_networks(each.peer_cidrs)
    }
