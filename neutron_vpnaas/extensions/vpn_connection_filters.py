"""Finding the connections of a router or of a host."""

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes


class Vpn_connection_filters(_descriptor.Descriptor):
    title = "VPN Connection Filters"
    alias = "vpn-connection-filters"
    description = "Filter connections by router_id and by host"
    updated = "2026-12-31T22:00:00-00:00"
    fields = attributes.CONNECTION_FILTERS
