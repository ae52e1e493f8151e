"""The static routes that lead a router's peer CIDRs to its VPN."""

import ipaddress
from typing import Any

from neutron.db.models import l3 as l3_models
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import replies

_HOP = constants.TRANSIT_NAMESPACE_IP
_Route = l3_models.RouterRoute


@retried
def update(context: Context, router_id: str, *, may_add: bool) -> None:
    """Joins the caller's transaction, so a refusal undoes its change."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        wanted = _destinations(session, router_id)
        stored = session.scalars(
            sa.select(_Route).filter_by(router_id=router_id)
        ).all()
        ours = {r: _plain(r.destination) for r in stored if r.nexthop == _HOP}
        stale = [route for route, cidr in ours.items() if cidr not in wanted]
        missing = sorted(wanted - set(ours.values())) if may_add else []
        if not stale and not missing:
            return
        # Neutron checks the quota even when a list shrinks, which could
        # make a connection impossible to delete. So remove rows directly;
        # the update below still carries that to OVN.
        kept = [(r.destination, r.nexthop) for r in stored if r not in stale]
        for route in stale:
            session.delete(route)
        session.flush()
        changes = {}
        if missing:
            changes["routes"] = [
                {"destination": destination, "nexthop": hop}
                for destination, hop in kept + [(c, _HOP) for c in missing]
            ]
        session.expire_all()
        directory.get_plugin(plugin_constants.L3).update_router(
            context, router_id, {"router": changes}
        )


def keep(payload: Any) -> None:
    """Refuse a router update that drops a route of a connection."""
    dropped = {
        _plain(route["destination"])
        for route in (payload.request_body or {}).get("routes_removed", ())
        if route["nexthop"] == _HOP
    }
    if dropped:
        session = payload.context.session
        if needed := dropped & _destinations(session, payload.resource_id):
            raise exceptions.RouteInUseByVPN(
                destinations=", ".join(sorted(needed))
            )


def _plain(destination: object) -> str:
    """Older releases stored a peer CIDR's host bits in its route."""
    return str(ipaddress.ip_network(str(destination), strict=False))


def _destinations(session: Session, router_id: str) -> set[str]:
    # Connections that are turned off count too: their traffic must not
    # take the default route in clear.
    return {
        str(network)
        for tunnel in hosting.tunnels_of_router(session, router_id)
        for network in replies.readable_networks(tunnel.peer_cidrs)
        if network.version == 4
    }
