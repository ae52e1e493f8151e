"""The checks of one connection that need the database."""

from collections.abc import Collection
import dataclasses
import ipaddress
from typing import Any

from neutron_lib.context import Context
from neutron_lib.exceptions import vpn as errors
from oslo_config import cfg
from oslo_utils import timeutils
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.resources import _auth_rules
from neutron_vpnaas.server.resources import _change_path
from neutron_vpnaas.server.resources import _route_rules
from neutron_vpnaas.server.resources import validation
from neutron_vpnaas.server.resources import views

POLICIES: dict[str, resources.Kind[Any]] = {
    "ikepolicy_id": resources.IKE_POLICY,
    "ipsecpolicy_id": resources.IPSEC_POLICY,
}
GROUPS = ("local_ep_group_id", "peer_ep_group_id")
_SUBNETS = frozenset({"peer_cidrs", *GROUPS})
_IDENTIFYING = frozenset(
    {*_auth_rules.CERTIFICATES, "local_id", "ikepolicy_id"}
    | {"peer_address", "second_peer_address"}
)
_TUNNELS = frozenset(
    prefix + name
    for prefix in _tunnels.PREFIXES
    for name in ("peer_address", "peer_id", *_tunnels.INSIDE)
)


@dataclasses.dataclass(frozen=True)
class Locked:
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
    ) -> "Locked":
        driver = change.driver_of(service.id)
        return cls(context, change.session, service, driver)


def values_of(connection: models.IPsecSiteConnection) -> dict[str, Any]:
    cidrs = [entry.cidr for entry in connection.peer_cidrs]
    return _secrets.opened(connection.column_values()) | {"peer_cidrs": cidrs}


def check_allowed(policy: Any) -> None:
    """Refuse a policy, or changes to one, with a denied algorithm."""
    denied = [name.lower() for name in cfg.CONF.vpnaas.denied_algorithms]
    validation.check_algorithms(policy, denied)


def _check_policies(
    locked: Locked,
    values: dict[str, Any],
    touched: Collection[str],
    is_new_use: bool,
) -> None:
    shown = {}
    for field in ("ipsecpolicy_id", "ikepolicy_id"):
        is_new = is_new_use and field in touched
        row = _get(locked, POLICIES[field], values[field], is_new)
        shown[field] = views.render(POLICIES[field], row)
    ike, ipsec = shown["ikepolicy_id"], shown["ipsecpolicy_id"]
    if "ipsecpolicy_id" in touched:
        validation.check_transform(ipsec["transform_protocol"])
        if _tunnels.is_route_based(values):
            _route_rules.check_policy(ipsec)
    if "ikepolicy_id" in touched:
        validation.check_ike_policy(ike)
    if POLICIES.keys() & touched:
        validation.check_groups(ike, ipsec)
    _auth_rules.check_policies(values, ike, ipsec)
    for field in POLICIES:
        if is_new_use and field in touched:
            check_allowed(shown[field])


def _get(
    locked: Locked, kind: resources.Kind[Any], row_id: str, is_new: bool
) -> Any:
    """Only what a connection begins to use has to be the caller's own."""
    if is_new:
        return resources.get_to_use(locked.context, kind, row_id)
    return resources.get(locked.context.elevated(), kind, row_id)


def check(
    locked: Locked,
    values: dict[str, Any],
    changed: Collection[str],
    is_new_use: bool = True,
) -> None:
    """Apply the rules that a change touches.

    A connection that older rules let in can thus still be renamed, turned
    off or mended one field at a time. `is_new_use` is false if the policy or
    group in a changed field was edited, and not exchanged.
    """
    touched = set(changed)
    named = touched if is_new_use else set()
    if touched & {*POLICIES, "auth_mode", "ppk_id"}:
        _check_policies(locked, values, touched, is_new_use)
    selectors = None
    # The least MTU depends on the subnets' IP version.
    if touched & {"mtu", *_SUBNETS}:
        selectors = _selectors(locked, values, named)
        locked.driver.check_networks(selectors.local | selectors.peer)
    if touched & {"dpd_interval", "dpd_timeout"}:
        validation.check_dpd(values["dpd_interval"], values["dpd_timeout"])
    if selectors:
        validation.check_mtu(values["mtu"], selectors.ip_version)
    if touched & {"peer_address", "ipsecpolicy_id", *_SUBNETS}:
        mode = locked.session.get_one(
            models.IPsecPolicy, values["ipsecpolicy_id"]
        ).encapsulation_mode
        if mode == "transport":
            validation.check_transport(
                values["peer_address"], _selectors(locked, values, named)
            )
    for field in ("peer_address", "second_peer_address"):
        if field in touched and values[field]:
            _check_gateway(locked, values[field])
    if _tunnels.is_route_based(values) and touched & (_TUNNELS | _SUBNETS):
        selectors = selectors or _selectors(locked, values, named)
        _check_tunnels(locked, values, selectors.ip_version)
    if _auth_rules.uses_certificates(values) and touched & _IDENTIFYING:
        _check_certificates(locked, values, named)


def _check_certificates(
    locked: Locked, values: dict[str, Any], named: Collection[str]
) -> None:
    rows = []
    for field in _auth_rules.CERTIFICATES:
        is_new = field in named
        rows.append(_get(locked, resources.CERTIFICATE, values[field], is_new))
        if is_new:
            _auth_rules.check_usable(field, rows[-1], timeutils.utcnow())
    ike = locked.session.get_one(models.IKEPolicy, values["ikepolicy_id"])
    _auth_rules.check_own(rows[0], values, locked.service, ike.ike_version)
    _auth_rules.check_ca(rows[1])


def _check_gateway(locked: Locked, peer_address: str) -> None:
    version = ipaddress.ip_address(peer_address).version
    locked.driver.check_gateway(locked.session, locked.service.router_id)
    if not locked.service[f"external_v{version}_ip"]:
        raise errors.ExternalNetworkHasNoSubnet(
            router_id=locked.service.router_id, ip_version=f"IPv{version}"
        )


def _check_tunnels(
    locked: Locked, values: dict[str, Any], ip_version: int
) -> None:
    service = locked.service
    attached = neutron_facts.router_subnets(locked.session, service.router_id)
    addresses = [
        *neutron_facts.router_addresses(locked.session, service.router_id),
        *filter(None, (service.external_v4_ip, service.external_v6_ip)),
    ]
    _route_rules.check_tunnels(
        values,
        ip_version,
        map(attached.network, attached.cidrs),
        list(map(ipaddress.ip_address, addresses)),
    )


def _selectors(
    locked: Locked, values: dict[str, Any], changed: Collection[str]
) -> validation.Selectors:
    subnet_id = locked.service.subnet_id
    validation.check_style(
        bool(subnet_id),
        values["peer_cidrs"],
        *(values[field] for field in GROUPS),
    )
    attached = neutron_facts.router_subnets(
        locked.session, locked.service.router_id
    )
    if subnet_id:
        return validation.selectors_of_subnet(
            attached, subnet_id, values["peer_cidrs"]
        )
    groups = []
    for field in GROUPS:
        group = _get(locked, resources.GROUP, values[field], field in changed)
        endpoints = [entry.endpoint for entry in group.endpoints]
        groups.append(
            validation.Group(group.id, group.endpoint_type, endpoints)
        )
    return validation.selectors_of_groups(attached, *groups)
