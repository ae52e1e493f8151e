"""Rows as the API shows them."""

from collections.abc import Collection
import datetime
from typing import Any

from neutron_lib.db import resource_extend
from neutron_lib.db import utils as db_utils

from neutron_vpnaas import constants
from neutron_vpnaas import wire
from neutron_vpnaas.db import _pfs
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.server.resources import _x509
from neutron_vpnaas.server.resources import summary

View = dict[str, Any]

# The fields that show the column of the same name.
_COLUMNS: dict[type[models.Resource], tuple[str, ...]] = {
    models.VPNService: (
        "router_id",
        "subnet_id",
        "flavor_id",
        "admin_state_up",
        "status",
        "external_v4_ip",
        "external_v6_ip",
    ),
    models.IKEPolicy: (
        *constants.ALGORITHM_FIELDS,
        "ike_version",
        "phase1_negotiation_mode",
        "additional_key_exchange",
    ),
    models.IPsecPolicy: (
        *constants.ALGORITHM_FIELDS,
        "transform_protocol",
        "encapsulation_mode",
        "additional_key_exchange",
    ),
    models.VPNCertificate: ("certificate", "crl"),
    models.VPNEndpointGroup: (),
    models.IPsecSiteConnection: (
        "vpnservice_id",
        "ikepolicy_id",
        "ipsecpolicy_id",
        "local_ep_group_id",
        "peer_ep_group_id",
        "local_id",
        "peer_id",
        "local_certificate_id",
        "peer_ca_id",
        "ppk_id",
        "mtu",
        "initiator",
        "route_mode",
        "auth_mode",
        "admin_state_up",
        "status",
    ),
}


def render(
    kind: resources.Kind[resources.Row],
    row: resources.Row,
    fields: Collection[str] | None = None,
) -> View:
    names = ("id", "project_id", "name", "description", *_COLUMNS[kind.model])
    view = {name: getattr(row, name) for name in names} | _composed(row)
    for name in ("created_at", "updated_at"):
        view[name] = timestamp(getattr(row, name))
    resource_extend.apply_funcs(kind.collection, view, row)
    chosen: View = db_utils.resource_fields(view, fields)
    return chosen


def _composed(row: models.Resource) -> View:
    match row:
        case models.VPNService():
            return {"status_detail": summary.of_service(row)}
        case models.IKEPolicy() | models.IPsecPolicy():
            units, value = row.lifetime_units, row.lifetime_value
            view: View = {
                "lifetime": {"units": units, "value": value},
                "additional_proposals": list(row.additional_proposals or ()),
            }
            if isinstance(row, models.IPsecPolicy):
                view["pfs"] = _pfs.of(row)
            return view
        case models.VPNEndpointGroup():
            return {
                "type": row.endpoint_type,
                "endpoints": [entry.endpoint for entry in row.endpoints],
            }
        case models.VPNCertificate():
            return _x509.describe(_x509.load(row.certificate)[0]) | {
                "has_private_key": bool(row.encrypted_private_key),
                "expires_at": timestamp(row.expires_at),
            }
        case models.IPsecSiteConnection():
            opened = _secrets.opened(row.column_values())
            code, detail = summary.reason(row)
            return {
                "status_reason": code,
                "status_detail": detail,
                "status_changed_at": timestamp(row.status_changed_at),
                "generation": row.generation or 1,
                "observed_generation": row.observed_generation,
                "previous_key_expires_at": _grace_period_end(opened),
                "peer_address": row.peer_hostname or row.peer_address,
                "peer_cidrs": [entry.cidr for entry in row.peer_cidrs],
                "dpd": {
                    "action": row.dpd_action,
                    "interval": row.dpd_interval,
                    "timeout": row.dpd_timeout,
                },
                "bgp": row.bgp and dict(row.bgp),
                "tunnels": _tunnels_of(row, opened),
                "psk": _secrets.known(opened["psk"]),
                "ppk": _secrets.known(opened["ppk"]),
            }
    return {}


def _tunnels_of(
    row: models.IPsecSiteConnection, opened: View
) -> list[View] | None:
    if not _tunnels.is_route_based(opened):
        return None
    return [
        {name: tunnel[name] for name in _tunnels.FIELDS}
        | {"psk": _secrets.known(tunnel["psk"])}
        | status
        | {"previous_key_expires_at": _grace_period_end(tunnel)}
        for tunnel, status in zip(
            _tunnels.of(opened), summary.of_tunnels(row), strict=True
        )
    ]


def _grace_period_end(tunnel: View) -> str | None:
    is_known = _secrets.known(tunnel["previous_psk"])
    return timestamp(_previous_keys.expiry(tunnel)) if is_known else None


def timestamp(moment: datetime.datetime | None) -> str | None:
    return moment.strftime(wire.TIME_FORMAT) if moment else None


def columns(model: type[models.Resource], body: View) -> dict[str, Any]:
    """Give the columns that the fields of a request set one to one."""
    flat = dict(body)
    # A request may hold only a part of these settings.
    flat.pop("bgp", None)
    for record in ("lifetime", "dpd"):
        for part, value in flat.pop(record, {}).items():
            flat[f"{record}_{part}"] = value
    if model is models.IPsecPolicy and "pfs" in flat:
        flat |= _pfs.columns(flat["pfs"])
    if "additional_proposals" in flat:
        more = flat["additional_proposals"]
        flat["additional_proposals"] = tuple(more) if more else None
    stored = model.__table__.columns
    return {name: value for name, value in flat.items() if name in stored}
