"""neutron-lib's attribute maps, with our own parser on each field.

The library's validators let through values that the database refuses,
turn away ordinary spellings, and quote a rejected key in the log.
"""

from collections.abc import Mapping
import copy
from typing import Any

from neutron.api import extensions
from neutron.api.v2 import resource
from neutron.api.v2 import resource_helper
from neutron_lib import constants as neutron_constants
from neutron_lib.api import converters
from neutron_lib.api import faults
from neutron_lib.api.definitions import vpn
from neutron_lib.api.definitions import vpn_aes_ctr
from neutron_lib.api.definitions import vpn_endpoint_groups
from neutron_lib.api.definitions import vpn_flavors
from neutron_lib.plugins import constants as plugin_constants
import webob.exc

from neutron_vpnaas import constants
from neutron_vpnaas.extensions.schema import _controller
from neutron_vpnaas.extensions.schema import actions
from neutron_vpnaas.extensions.schema import key_redaction
from neutron_vpnaas.extensions.schema import parsers

AttributeMap = dict[str, dict[str, dict[str, Any]]]

# gophercloud spells the field this way when it updates an IKE policy.
NEGOTIATION_MODE_ALIAS = "phase_1_negotiation_mode"

# A request that leaves a field with this default out has this as its value.
ABSENT = neutron_constants.ATTR_NOT_SPECIFIED

READ_ONLY = {"allow_post": False, "allow_put": False, "is_visible": True}
WRITABLE = {"allow_post": True, "allow_put": True, "is_visible": True}
_MOST_PROPOSALS = 15
_MAX_SECONDS = 2**31 - 1
_SECONDS = parsers.integer(0, _MAX_SECONDS)
_OPTIONAL_ID = parsers.optional(parsers.object_id)
_NEGOTIATION_MODE = parsers.one_of(vpn.VPN_SUPPORTED_PHASE1_NEGOTIATION_MODES)

_IPSEC_PFS = parsers.one_of([*vpn.VPN_SUPPORTED_PFSES, constants.NO_PFS])

# A field has the same meaning in every resource that has it, except pfs.
_PARSERS: dict[str, parsers.Parser] = {
    "tenant_id": parsers.line,
    "name": parsers.line,
    "description": parsers.paragraph,
    "admin_state_up": parsers.boolean,
    "router_id": parsers.object_id,
    "subnet_id": _OPTIONAL_ID,
    "flavor_id": _OPTIONAL_ID,
    "auth_algorithm": parsers.one_of(vpn.VPN_SUPPORTED_AUTH_ALGORITHMS),
    "encryption_algorithm": parsers.one_of(
        vpn_aes_ctr.VPN_SUPPORTED_ENCRYPTION_ALGORITHMS_WITH_CTR
    ),
    "pfs": parsers.one_of(vpn.VPN_SUPPORTED_PFSES),
    "ike_version": parsers.one_of(vpn.VPN_SUPPORTED_IKE_VERSIONS),
    "phase1_negotiation_mode": _NEGOTIATION_MODE,
    NEGOTIATION_MODE_ALIAS: _NEGOTIATION_MODE,
    "transform_protocol": parsers.one_of(
        vpn.VPN_SUPPORTED_TRANSFORM_PROTOCOLS
    ),
    "encapsulation_mode": parsers.one_of(
        vpn.VPN_SUPPORTED_ENCAPSULATION_MODES
    ),
    "lifetime": parsers.record(
        {
            "units": parsers.one_of(vpn.VPN_SUPPORTED_LIFETIME_UNITS),
            "value": parsers.unconverted(parsers.integer(60, _MAX_SECONDS)),
        }
    ),
    "type": parsers.one_of(vpn_endpoint_groups.VPN_SUPPORTED_ENDPOINT_TYPES),
    "endpoints": parsers.words,
    "vpnservice_id": parsers.object_id,
    "ikepolicy_id": parsers.object_id,
    "ipsecpolicy_id": parsers.object_id,
    "local_ep_group_id": _OPTIONAL_ID,
    "peer_ep_group_id": _OPTIONAL_ID,
    "peer_cidrs": parsers.cidrs,
    "peer_address": parsers.host,
    "peer_id": parsers.identity,
    "local_id": parsers.optional(parsers.identity, ""),
    "psk": key_redaction.read_and_redact,
    "mtu": parsers.integer(0, 65535),
    "initiator": parsers.one_of(vpn.VPN_SUPPORTED_INITIATORS),
    "dpd": parsers.record(
        {
            "action": parsers.one_of(vpn.VPN_SUPPORTED_DPD_ACTIONS),
            "interval": _SECONDS,
            "timeout": _SECONDS,
        },
        # Heat's spelling.
        actions="action",
    ),
}
_FILTER_CONVERTERS = {
    "admin_state_up": converters.convert_to_boolean,
    "mtu": converters.convert_to_int,
}


def field(
    name: str, declared: Mapping[str, Any], own: parsers.Parser | None = None
) -> dict[str, Any]:
    found = copy.deepcopy(dict(declared))
    if not found["allow_post"] and not found["allow_put"]:
        return found
    parser = own or _PARSERS[name]

    def convert(value: object) -> Any:
        try:
            return parser(value)
        except ValueError as error:
            raise webob.exc.HTTPBadRequest(
                f"Invalid input for {name}. Reason: {error}."
            ) from None

    found["convert_to"] = convert
    # Without this Neutron would put filter values through convert too.
    as_filter = _FILTER_CONVERTERS.get(name, str)
    found["convert_list_to"] = lambda values: list(map(as_filter, values))
    # Names also follow the rule that all of Neutron's names do.
    if name != "name":
        found.pop("validate", None)
    return found


def _with_parsers(declared: Mapping[str, Any]) -> AttributeMap:
    return {
        collection: {name: field(name, spec) for name, spec in fields.items()}
        for collection, fields in declared.items()
    }


def _core() -> AttributeMap:
    resources = _with_parsers(vpn.RESOURCE_ATTRIBUTE_MAP)
    for collection in (vpn.IKE_POLICIES, vpn.IPSEC_POLICIES):
        resources[collection]["auth_algorithm"]["default"] = "sha256"
    resources[vpn.IPSEC_POLICIES]["pfs"] = field(
        "pfs",
        vpn.RESOURCE_ATTRIBUTE_MAP[vpn.IPSEC_POLICIES]["pfs"],
        _IPSEC_PFS,
    )
    for name in ("ikepolicy_id", "ipsecpolicy_id"):
        resources[vpn.IPSEC_SITE_CONNECTIONS][name]["allow_put"] = True
    # The plugin asks for these where the connection needs them.
    for name in ("peer_address", "peer_id", "psk"):
        resources[vpn.IPSEC_SITE_CONNECTIONS][name]["default"] = ABSENT
    resources[vpn.IKE_POLICIES][NEGOTIATION_MODE_ALIAS] = field(
        NEGOTIATION_MODE_ALIAS,
        {"allow_post": False, "allow_put": True, "is_visible": False},
    )
    return resources


def _endpoint_groups() -> AttributeMap:
    resources = _with_parsers(vpn_endpoint_groups.RESOURCE_ATTRIBUTE_MAP)
    for name in ("id", "name", "tenant_id"):
        resources["endpoint_groups"][name]["is_sort_key"] = True
    resources["endpoint_groups"]["endpoints"]["allow_put"] = True
    return resources


def _proposals(pfs: parsers.Parser) -> dict[str, dict[str, Any]]:
    parts = {name: _PARSERS[name] for name in constants.ALGORITHM_FIELDS}
    parser = parsers.whole_records(parts | {"pfs": pfs}, _MOST_PROPOSALS)
    return optional("additional_proposals", parser, default=None)


def optional(
    name: str, parser: parsers.Parser, **more: Any
) -> dict[str, dict[str, Any]]:
    """Declare a field that a POST or a PUT may have."""
    return {name: field(name, WRITABLE | {"default": ABSENT} | more, parser)}


# Neutron adds the fields of other extensions to these, in place.
CORE = _core()
ENDPOINT_GROUPS = _endpoint_groups()
FLAVORS = _with_parsers(vpn_flavors.RESOURCE_ATTRIBUTE_MAP)
DIAGNOSTICS: AttributeMap = {
    vpn.VPNSERVICES: {"status_detail": dict(READ_ONLY)},
    vpn.IPSEC_SITE_CONNECTIONS: {
        "status_reason": READ_ONLY | {"is_filter": True},
        "status_detail": dict(READ_ONLY),
        "status_changed_at": READ_ONLY | {"is_sort_key": True},
    },
}
GENERATIONS: AttributeMap = {
    vpn.IPSEC_SITE_CONNECTIONS: {
        "generation": dict(READ_ONLY),
        "observed_generation": dict(READ_ONLY),
    },
}
PROPOSALS: AttributeMap = {
    vpn.IKE_POLICIES: _proposals(_PARSERS["pfs"]),
    vpn.IPSEC_POLICIES: _proposals(_IPSEC_PFS),
}
KEY_ROTATION: AttributeMap = {
    vpn.IPSEC_SITE_CONNECTIONS: {"previous_key_expires_at": dict(READ_ONLY)},
}
TIMESTAMPS: AttributeMap = {
    collection: {
        name: READ_ONLY | {"is_sort_key": True}
        for name in ("created_at", "updated_at")
    }
    for collection in (*CORE, *ENDPOINT_GROUPS, "certificates")
}
CONNECTION_FILTERS: AttributeMap = {
    vpn.IPSEC_SITE_CONNECTIONS: {
        name: READ_ONLY | {"is_visible": False, "is_filter": True}
        for name in ("router_id", "host")
    }
}


def routes(resources: AttributeMap) -> list[extensions.ResourceExtension]:
    """The URLs of the resources, each with a quota."""
    built = resource_helper.build_resource_info(
        resource_helper.build_plural_mappings({}, resources),
        resources,
        plugin_constants.VPN,
        register_quota=True,
        translate_name=True,
    )
    for route in built:
        plain = route.controller.controller
        controller = _controller.Controller(
            *(plain.plugin, route.collection, plain.resource, plain.attr_info),
            allow_pagination=True,
            allow_sorting=True,
        )
        route.controller = resource.Resource(controller, faults.FAULT_MAP)
        key_redaction.protect(controller)
        if controller.resource == vpn.IPSEC_SITE_CONNECTION:
            actions.add_to(route)
    return list(built)
