"""Creating, changing and deleting IPsec site connections."""

from collections.abc import Collection
from collections.abc import Iterator
import contextlib
import dataclasses
import ipaddress
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from neutron_lib.exceptions import vpn as errors
from oslo_utils import timeutils
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.addresses import peer_names
from neutron_vpnaas.server.resources import _change_path
from neutron_vpnaas.server.resources import policies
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
_POLICIES: dict[str, resources.Kind[Any]] = {
    "ikepolicy_id": resources.IKE_POLICY,
    "ipsecpolicy_id": resources.IPSEC_POLICY,
}
_GROUPS = ("local_ep_group_id", "peer_ep_group_id")
_SUBNETS = frozenset({"peer_cidrs", *_GROUPS})


@dataclasses.dataclass(frozen=True)
class _Locked:
    """A service, locked with its router for one transaction."""

    context: Context
    session: Session
    service: models.VPNService
    driver: providers.Driver

    @classmethod
    def of(
        cls,
        context: Context,
        change: _change_path.Change,
        service: models.VPNService,
    ) -> "_Locked":
        driver = change.driver_of(service.id)
        return cls(context, change.session, service, driver)


class Connections:
    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    def create(self, context: Context, body: View) -> View:
        return _change_path.prepared(lambda: self._create(context, body))

    def update(self, context: Context, connection_id: str, body: View) -> View:
        return _change_path.prepared(
            lambda: self._update(context, connection_id, body)
        )

    @retried
    def _create(self, context: Context, body: View) -> View:
        with db_api.CONTEXT_READER.using(context):
            service = resources.get(
                context, resources.SERVICE, body["vpnservice_id"]
            )
        values = _DEFAULTS | _values(body, service)
        values["status_changed_at"] = timeutils.utcnow().replace(microsecond=0)
        with self._change(context, service, values) as (change, service):
            if not resources.may_use(context, service.project_id):
                raise resources.SERVICE.missing(service.id)
            _check_policies(context, values)
            _check(_Locked.of(context, change, service), values, values.keys())
            connection = models.IPsecSiteConnection(**_stored(values))
            return change.create(_KIND, connection, body)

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
        with self._change(context, service, values) as (change, service):
            connection = resources.get_to_change(context, _KIND, connection_id)
            current = dict(connection) | {
                "peer_cidrs": [entry.cidr for entry in connection.peer_cidrs]
            }
            values = {k: v for k, v in values.items() if current[k] != v}
            locked = _Locked.of(context, change, service)
            _check(locked, current | values, values.keys())
            return change.update(_KIND, connection, _stored(values), body)

    @retried
    def delete(self, context: Context, connection_id: str) -> None:
        _, service = _find(context, connection_id)
        with self._change(context, service, {}) as (change, service):
            change.delete(
                _KIND, resources.get_to_change(context, _KIND, connection_id)
            )
            if not usage.has_connections(change.session, service):
                # Agents no longer report the service, so it reads as new.
                service.status = constants.PENDING_CREATE

    @contextlib.contextmanager
    def _change(
        self,
        context: Context,
        service: models.VPNService,
        values: dict[str, Any],
    ) -> Iterator[tuple[_change_path.Change, models.VPNService]]:
        """Lock what the values refer to, the router and the service."""
        with _change_path.change(
            context,
            self._providers,
            policies=[
                (kind, values[field])
                for field, kind in _POLICIES.items()
                if field in values
            ],
            groups=[values[field] for field in _GROUPS if values.get(field)],
            routers=[service.router_id],
        ) as change:
            # An admin may have put a connection on another project's service.
            yield (
                change,
                resources.get_to_change(
                    context.elevated(), resources.SERVICE, service.id
                ),
            )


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
    """Give what a request sets. This may wait for DNS, so hold no lock."""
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
    policies.check_allowed(views.render(resources.IPSEC_POLICY, ipsec))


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
    validation.check_style(
        bool(subnet_id),
        values["peer_cidrs"],
        *(values[field] for field in _GROUPS),
    )
    attached = neutron_facts.router_subnets(
        locked.session, locked.service.router_id
    )
    if subnet_id:
        return validation.selectors_of_subnet(
            attached, subnet_id, values["peer_cidrs"]
        )
    groups = []
    for field in _GROUPS:
        # Only a newly named group has to be the caller's own.
        if field in changed:
            get, viewer = resources.get_to_use, locked.context
        else:
            get, viewer = resources.get, locked.context.elevated()
        group = get(viewer, resources.GROUP, values[field])
        endpoints = [entry.endpoint for entry in group.endpoints]
        groups.append(
            validation.Group(group.id, group.endpoint_type, endpoints)
        )
    return validation.selectors_of_groups(attached, *groups)
