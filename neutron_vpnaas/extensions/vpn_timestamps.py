"""When a resource was created, and last edited."""

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes


class Vpn_timestamps(_descriptor.Descriptor):
    title = "VPN Timestamps"
    alias = "vpn-timestamps"
    description = "created_at and updated_at of the VPN resources"
    updated = "2026-12-31T22:00:00-00:00"
    required = ("vpnaas", "vpn-endpoint-groups", "vpn-certificates")
    fields = attributes.TIMESTAMPS
