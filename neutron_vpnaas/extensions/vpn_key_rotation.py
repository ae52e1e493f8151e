"""Changing a key while the far end still has the old one."""

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes


class Vpn_key_rotation(_descriptor.Descriptor):
    title = "VPN Key Rotation"
    alias = "vpn-key-rotation"
    description = "A new key, while the previous one works for a grace period"
    updated = "2026-12-31T18:00:00-00:00"
    required = ("vpnaas", "vpn-diagnostics")
    fields = attributes.KEY_ROTATION
