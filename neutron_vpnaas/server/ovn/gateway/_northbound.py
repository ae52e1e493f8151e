"""Making OVN's routers hold the policies and routes that their VPNs need."""

import collections
from collections.abc import Collection
import contextlib
import dataclasses
import ipaddress
from typing import Any

from neutron.common.ovn import constants as ovn_constants
from neutron.common.ovn import utils as ovn_utils
from neutron.db.models import l3 as l3_models
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.db import standard_attr
from neutron_lib.plugins import constants as plugin_constants
from neutron_lib.plugins import directory
from ovsdbapp.backend.ovs_idl import command
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.ovn.gateway import _router_policies

# It marks our policies in their external_ids, and holds the router's id.
OWNER_KEY = "neutron-vpnaas-router"
# The router's row is locked meanwhile, so this is far below Neutron's own.
_WRITE_TIMEOUT = 10

_HOPS = tuple(_router_policies.NEXT_HOPS.values())
_Route = l3_models.RouterRoute


@dataclasses.dataclass
class Intent:
    """What Neutron's database holds for one router."""

    connections: list[_router_policies.Subnets] = dataclasses.field(
        default_factory=list
    )
    # The destination and the next hop of each route to the VPN.
    routes: set[tuple[str, str]] = dataclasses.field(default_factory=set)


@dataclasses.dataclass
class _Difference:
    missing_policies: set[_router_policies.Policy]
    missing_routes: set[tuple[str, str]]
    # These two hold OVN's rows.
    stale_policies: list[Any]
    stale_routes: list[Any]

    def __bool__(self) -> bool:
        return any(vars(self).values())


def api() -> Any:
    return directory.get_plugin(plugin_constants.L3)._nb_ovn


def is_connected() -> bool:
    return bool(api().idl._session.is_connected())


def intents(
    session: Session, router_ids: Collection[str] | sa.Select[Any]
) -> dict[str, Intent]:
    """A router that has no VPN gives an empty intent when it is looked up."""
    found: dict[str, Intent] = collections.defaultdict(Intent)
    among = models.VPNService.router_id.in_(router_ids)
    for row in hosting.subnets(session, among):
        found[row.router_id].connections.append(
            (
                replies.readable_networks(row.local_cidrs),
                replies.readable_networks(row.peer_cidrs),
            )
        )
    for router_id, destination, nexthop in session.execute(
        sa.select(_Route.router_id, _Route.destination, _Route.nexthop).where(
            _Route.router_id.in_(router_ids), _Route.nexthop.in_(_HOPS)
        )
    ):
        found[router_id].routes.add((destination, nexthop))
    return found


def routers_with_policies() -> set[str]:
    rows = api().db_list_rows("Logical_Router_Policy").execute(True)
    return {row.external_ids.get(OWNER_KEY) for row in rows} - {None}


def differs(router_id: str, intent: Intent) -> bool:
    with api().ovsdb_connection.lock:
        router = _lookup(router_id)
        return router is not None and bool(_compare(router, intent))


def lacks_revision(context: Context, router_id: str) -> bool:
    """Say whether Neutron has yet to tell OVN of the router's last change."""
    query: sa.Select[Any] = (
        sa.select(standard_attr.StandardAttribute.revision_number)
        .join(l3_models.Router)
        .where(l3_models.Router.id == router_id)
    )
    with db_api.CONTEXT_WRITER.using(context) as session:
        revision = session.scalar(query)
    if (router := _lookup(router_id)) is None:
        return False
    known = router.external_ids.get(ovn_constants.OVN_REV_NUM_EXT_ID_KEY)
    return bool(known != str(revision))


def add_policies(router_id: str, intent: Intent) -> None:
    """Remove nothing, since the intent is not committed and may be undone."""
    commit(_Write(router_id, intent, only_adds_policies=True))


@retried
def repair(context: Context, router_id: str) -> bool:
    """Make OVN match what is committed. Say whether it did not."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        # A change that is under way has added policies that we must not undo.
        neutron_facts.lock_router(session, router_id)
        intent = intents(session, [router_id])[router_id]
        if was_wrong := differs(router_id, intent):
            commit(_Write(router_id, intent, only_adds_policies=False))
        return was_wrong


class _Write(command.BaseCommand):
    def __init__(
        self, router_id: str, intent: Intent, only_adds_policies: bool
    ) -> None:
        super().__init__(api())
        self.router_id = router_id
        self._intent = intent
        self._only_adds_policies = only_adds_policies

    def run_idl(self, txn: Any) -> None:
        if (router := _lookup(self.router_id)) is None:
            return
        # OVSDB has us start again if our copy of these is out of date.
        for column in ("policies", "ports", "static_routes"):
            router.verify(column)
        difference = _compare(router, self._intent)
        for policy in difference.missing_policies:
            row = txn.insert(self.api.tables["Logical_Router_Policy"])
            row.priority, row.match = policy.priority, policy.match
            row.action, row.nexthops = policy.action, list(policy.nexthops)
            row.external_ids = {OWNER_KEY: self.router_id}
            router.addvalue("policies", row)
        if self._only_adds_policies:
            return
        for destination, nexthop in difference.missing_routes:
            row = txn.insert(self.api.tables["Logical_Router_Static_Route"])
            row.ip_prefix, row.nexthop = destination, nexthop
            # The route is Neutron's, and this tells Neutron so.
            row.external_ids = {ovn_constants.OVN_LRSR_EXT_ID_KEY: "true"}
            router.addvalue("static_routes", row)
        for row in difference.stale_policies:
            router.delvalue("policies", row)
        for row in difference.stale_routes:
            router.delvalue("static_routes", row)


def commit(write: command.BaseCommand) -> None:
    if not is_connected():
        raise ConnectionError("OVN's Northbound database is away")
    transaction = api().create_transaction(check_error=True, log_errors=False)
    transaction.timeout = _WRITE_TIMEOUT
    transaction.add(write)
    transaction.commit()


def _lookup(router_id: str) -> Any:
    name = ovn_utils.ovn_name(router_id)
    return api().lookup("Logical_Router", name, default=None)


def _compare(router: Any, intent: Intent) -> _Difference:
    policies = _router_policies.wanted(
        intent.connections, _ports(router), _routes(router)
    )
    difference = _Difference(policies, set(intent.routes), [], [])
    for row in router.policies:
        if OWNER_KEY in row.external_ids:
            nexthops = tuple(sorted(row.nexthops))
            found = _router_policies.Policy(
                row.priority, row.match, row.action, nexthops
            )
            _tick_off(found, row, policies, difference.stale_policies)
    for row in router.static_routes:
        if row.nexthop in _HOPS:
            _tick_off(
                (row.ip_prefix, row.nexthop),
                row,
                difference.missing_routes,
                difference.stale_routes,
            )
    return difference


def _tick_off(
    found: object, row: Any, missing: set[Any], stale: list[Any]
) -> None:
    """A second row with the same meaning counts as stale."""
    if found in missing:
        missing.remove(found)
    else:
        stale.append(row)


def _ports(router: Any) -> list[_router_policies.Port]:
    return [
        _router_policies.Port(
            port.name,
            ipaddress.ip_network(address, strict=False),
            port.external_ids.get(ovn_constants.OVN_ROUTER_IS_EXT_GW)
            == "True",
        )
        for port in router.ports
        for address in port.networks
    ]


def _routes(router: Any) -> list[_router_policies.Route]:
    """Give the routes of the main table that go by destination to a host."""
    routes = []
    for row in router.static_routes:
        if row.policy != ["src-ip"] and not getattr(row, "route_table", ""):
            with contextlib.suppress(ValueError):
                routes.append(
                    _router_policies.Route(
                        ipaddress.ip_network(row.ip_prefix, strict=False),
                        str(ipaddress.ip_address(row.nexthop)),
                    )
                )
    return routes
