"""What has happened to a connection lately."""

from neutron_vpnaas.extensions.schema import _descriptor


class Vpn_history(_descriptor.Descriptor):
    title = "VPN History"
    alias = "vpn-history"
    description = "A connection's changes of status, its edits and its moves"
    updated = "2026-12-31T22:00:00-00:00"
    required = ("vpnaas", "vpn-diagnostics")
