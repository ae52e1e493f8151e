"""Connections that route their traffic into one or two tunnels."""

from typing import Any

from neutron_lib.api.definitions import vpn

from neutron_vpnaas import constants
from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes
from neutron_vpnaas.extensions.schema import key_redaction
from neutron_vpnaas.extensions.schema import parsers

_MOST_PREFIXES = 5000


def _route_based() -> dict[str, dict[str, Any]]:
    inside = parsers.optional(parsers.address)
    # A client may send back the tunnels that it has read.
    read_only = (
        *("status", "status_reason", "status_detail"),
        "previous_key_expires_at",
    )
    tunnel: dict[str, parsers.Parser] = {
        "peer_address": parsers.address,
        "peer_id": parsers.optional(parsers.identity),
        "psk": parsers.optional(parsers.key),
        "local_inside_address": inside,
        "peer_inside_address": inside,
        **dict.fromkeys(read_only, lambda value: None),
    }
    tunnels = parsers.records(tunnel, constants.MAX_TUNNELS, ["peer_address"])
    bgp = {
        "local_asn": parsers.as_number,
        "peer_asn": parsers.as_number,
        "hold_time": parsers.integer(3, 65535),
        "max_prefixes": parsers.integer(1, _MOST_PREFIXES),
        "bfd": parsers.boolean,
        "multipath": parsers.boolean,
    }
    modes = parsers.one_of((constants.STATIC, constants.ROUTED, constants.BGP))
    return {
        **attributes.optional(
            "route_mode", modes, allow_put=False, is_filter=True
        ),
        **attributes.optional("tunnels", key_redaction.redacting(tunnels)),
        **attributes.optional("bgp", parsers.record(bgp)),
    }


_FIELDS = {vpn.IPSEC_SITE_CONNECTIONS: _route_based()}


class Vpn_route_based(_descriptor.Descriptor):
    title = "VPN Route-Based Connections"
    alias = "vpn-route-based"
    description = "One or two route-based tunnels, with static routes or BGP"
    updated = "2026-12-31T21:00:00-00:00"
    required = ("vpnaas", "vpn-diagnostics")
    fields = _FIELDS
