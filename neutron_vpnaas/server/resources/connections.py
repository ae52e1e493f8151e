"""Creating, changing and deleting IPsec site connections."""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
import dataclasses
import functools
import ipaddress
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import vpn as errors
from oslo_utils import timeutils
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import peer_names
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.resources import _pair_limits
from neutron_vpnaas.server.resources import changes
from neutron_vpnaas.server.resources import policies
from neutron_vpnaas.server.resources import services
from neutron_vpnaas.server.resources import validation
from neutron_vpnaas.server.resources import views
from neutron_vpnaas.server.resources.views import View

_KIND = resources.CONNECTION
_DEFAULTS = {
    "dpd_action": "hold",
    "dpd_interval": 30,
    "dpd_timeout": 120,
    "route_mode": "static",
    "auth_mode": "psk",
    "status": constants.PENDING_CREATE,
    "strict": True,
}
_SUBNETS = frozenset({"peer_cidrs", "local_ep_group_id", "peer_ep_group_id"})


@dataclasses.dataclass(frozen=True)
class _Locked:
    """A service, locked with its router for one transaction."""

    context: Context
    session: Session
    service: models.VPNService
    driver: providers.Driver


class Connections:
    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    def create(self, context: Context, body: View) -> View:
        return _prepared(lambda: self._create(context, body))

    def update(self, context: Context, connection_id: str, body: View) -> View:
        return _prepared(lambda: self._update(context, connection_id, body))

    @retried
    def _create(self, context: Context, body: View) -> View:
        with db_api.CONTEXT_READER.using(context):
            service = resources.get(
                context, resources.SERVICE, body["vpnservice_id"]
            )
        values = _DEFAULTS | _values(body, service)
        values["status_changed_at"] = timeutils.utcnow().replace(microsecond=0)
        with changes.transaction(context) as change:
            locked = self._lock(context, change, service)
            if not resources.may_use(context, service.project_id):
                raise resources.SERVICE.missing(service.id)
            _check_policies(context, values)
            _check(locked, values, changed=values.keys())
            connection = models.IPsecSiteConnection(**_stored(values))
            view = change.create(_KIND, connection, body)
            tunnels = _tunnels(locked)
            own = tunnels.pop(connection.id)
            _check_unique(own, tunnels.values())
            _pair_limits.check(None, own, list(tunnels.values()))
            _apply(locked, change, reroute=True)
            return view

    @retried
    def _update(
        self, context: Context, connection_id: str, body: View
    ) -> View:
        connection, service = _find(context, connection_id)
        wanted = dict(body)
        if wanted.get("peer_address") == connection.peer_hostname:
            # A slow resolver must not get in the way of other edits.
            wanted.pop("peer_address", None)
        values = _values(wanted, service)
        with changes.transaction(context) as change:
            locked = self._lock(context, change, service)
            connection = resources.get_to_change(context, _KIND, connection_id)
            current = dict(connection) | {
                "peer_cidrs": [entry.cidr for entry in connection.peer_cidrs]
            }
            values = {k: v for k, v in values.items() if current[k] != v}
            _check(locked, current | values, changed=values.keys())
            before = None
            if values.keys() & _pair_limits.FIELDS:
                before = _tunnels(locked)[connection.id]
            view = change.update(_KIND, connection, _stored(values), body)
            if before:
                tunnels = _tunnels(locked)
                own = tunnels.pop(connection.id)
                if values.keys() & {"peer_address", *_SUBNETS}:
                    _check_unique(own, tunnels.values())
                _pair_limits.check(before, own, list(tunnels.values()))
            if values.keys() - changes.LABELS:
                _apply(locked, change, reroute=bool(values.keys() & _SUBNETS))
            return view

    @retried
    def delete(self, context: Context, connection_id: str) -> None:
        _, service = _find(context, connection_id)
        with changes.transaction(context) as change:
            locked = self._lock(context, change, service)
            change.delete(
                _KIND, resources.get_to_change(context, _KIND, connection_id)
            )
            if not usage.has_connections(locked.session, locked.service):
                # Agents stop reporting it, so it reads as when it was new.
                locked.service.status = constants.PENDING_CREATE
            _apply(locked, change, reroute=True, may_add=False)

    def _lock(
        self,
        context: Context,
        change: changes.Transaction,
        service: models.VPNService,
    ) -> _Locked:
        neutron_facts.lock_router(change.session, service.router_id)
        # An admin may have put a project's connection on another's service.
        service = resources.get_to_change(
            context.elevated(), resources.SERVICE, service.id
        )
        driver = self._providers.driver_of(change.session, service.id)
        return _Locked(context, change.session, service, driver)


def _prepared(attempt: Callable[[], View]) -> View:
    try:
        return attempt()
    except providers.NeedsPreparation as need:
        preparation = need.preparation
    with preparation:
        return attempt()


def _find(
    context: Context, connection_id: str
) -> tuple[models.IPsecSiteConnection, models.VPNService]:
    with db_api.CONTEXT_READER.using(context):
        connection = resources.get(context, _KIND, connection_id)
        service = resources.get(
            context.elevated(), resources.SERVICE, connection.vpnservice_id
        )
    return connection, service


def _values(body: View, service: models.VPNService) -> dict[str, Any]:
    """What a request sets. May wait for DNS, so call it before locking."""
    values = views.columns(_KIND.model, body)
    if "peer_cidrs" in body:
        values["peer_cidrs"] = body["peer_cidrs"]
    if "peer_address" in body:
        values |= peer_names.columns(body["peer_address"], service)
    return values


def _stored(values: dict[str, Any]) -> dict[str, Any]:
    stored = dict(values)
    if "peer_cidrs" in values:
        stored["peer_cidrs"] = [
            models.IPsecPeerCidr(cidr=cidr, position=position)
            for position, cidr in enumerate(values["peer_cidrs"])
        ]
    return stored


def _apply(
    locked: _Locked,
    change: changes.Transaction,
    *,
    reroute: bool,
    may_add: bool = True,
) -> None:
    admin, router_id = locked.context.elevated(), locked.service.router_id
    # The agent hears first, so that a tunnel ends even if the routes cannot.
    services.notify_after(locked.context, change, locked.driver, router_id)
    if reroute:
        locked.driver.update_routes(admin, router_id, may_add=may_add)
        if isinstance(locked.driver, providers.FinishesRoutes):
            change.after_commit.append(
                functools.partial(
                    locked.driver.finish_routes, admin, router_id
                )
            )


def _tunnels(locked: _Locked) -> dict[str, hosting.StoredConnection]:
    """Give all connections of the router, by id."""
    found = hosting.connections_of_router(
        locked.session, locked.service.router_id
    )
    return {tunnel.connection["id"]: tunnel for tunnel in found}


def _check_policies(context: Context, values: dict[str, Any]) -> None:
    ipsec = resources.get_to_use(
        context, resources.IPSEC_POLICY, values["ipsecpolicy_id"]
    )
    validation.check_transform(ipsec.transform_protocol)
    ike = resources.get_to_use(
        context, resources.IKE_POLICY, values["ikepolicy_id"]
    )
    validation.check_ike_policy(ike)
    policies.check_allowed(ike)
    policies.check_allowed(ipsec)


def _check(
    locked: _Locked, values: dict[str, Any], changed: Collection[str]
) -> None:
    """Apply the rules that a change touches.

    A connection that older rules let in can thus still be renamed, turned
    off or mended one field at a time.
    """
    touched = set(changed)
    selectors = None
    # The least MTU depends on the subnets' IP version.
    if touched & {"mtu", *_SUBNETS}:
        selectors = _selectors(locked, values, touched)
        locked.driver.check_networks(selectors.local | selectors.peer)
    if touched & {"dpd_interval", "dpd_timeout"}:
        validation.check_dpd(values["dpd_interval"], values["dpd_timeout"])
    if selectors:
        validation.check_mtu(values["mtu"], selectors.ip_version)
    if touched & {"peer_address", *_SUBNETS}:
        mode = locked.session.get_one(
            models.IPsecPolicy, values["ipsecpolicy_id"]
        ).encapsulation_mode
        if mode == "transport":
            validation.check_transport(
                values["peer_address"], _selectors(locked, values, touched)
            )
    if "peer_address" in touched:
        version = ipaddress.ip_address(values["peer_address"]).version
        locked.driver.check_gateway(locked.session, locked.service.router_id)
        if not locked.service[f"external_v{version}_ip"]:
            raise errors.ExternalNetworkHasNoSubnet(
                router_id=locked.service.router_id, ip_version=f"IPv{version}"
            )


def _selectors(
    locked: _Locked, values: dict[str, Any], changed: Collection[str]
) -> validation.Selectors:
    subnet_id = locked.service.subnet_id
    group_fields = ("local_ep_group_id", "peer_ep_group_id")
    validation.check_style(
        bool(subnet_id),
        values["peer_cidrs"],
        *(values[field] for field in group_fields),
    )
    attached = neutron_facts.router_subnets(
        locked.session, locked.service.router_id
    )
    if subnet_id:
        return validation.selectors_of_subnet(
            attached, subnet_id, values["peer_cidrs"]
        )
    groups = []
    for field in group_fields:
        # Only a newly named group has to be the caller's own.
        viewer = (
            locked.context if field in changed else locked.context.elevated()
        )
        group = resources.get_to_use(viewer, resources.GROUP, values[field])
        endpoints = [entry.endpoint for entry in group.endpoints]
        groups.append(
            validation.Group(group.id, group.endpoint_type, endpoints)
        )
    return validation.selectors_of_groups(attached, *groups)


def _check_unique(
    own: hosting.StoredConnection, others: Iterable[hosting.StoredConnection]
) -> None:
    """Refuse a copy of another connection of the router.

    Other policies make it no copy, since that is how a policy is replaced
    without a gap.
    """

    def essence(tunnel: hosting.StoredConnection) -> tuple[object, ...]:
        return (
            tunnel.connection["peer_address"].lower(),
            tunnel.connection["ikepolicy_id"],
            tunnel.connection["ipsecpolicy_id"],
            replies.readable_networks(tunnel.local_cidrs),
            replies.readable_networks(tunnel.peer_cidrs),
        )

    wanted = essence(own)
    for other in others:
        if essence(other) == wanted:
            raise exceptions.DuplicateIPsecSiteConnection(
                connection_id=other.connection["id"]
            )
