"""Connections that route their traffic into one or two tunnels."""

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes


class Vpn_route_based(_descriptor.Descriptor):
    title = "VPN Route-Based Connections"
    alias = "vpn-route-based"
    description = "One or two route-based tunnels, with static routes or BGP"
    updated = "2026-12-31T21:00:00-00:00"
    required = ("vpnaas", "vpn-diagnostics")
    fields = attributes.ROUTE_BASED
