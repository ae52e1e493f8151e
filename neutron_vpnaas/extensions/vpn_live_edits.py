"""Tells clients that what a connection uses can be edited, or exchanged."""

from neutron_vpnaas.extensions.schema import _descriptor


class Vpn_live_edits(_descriptor.Descriptor):
    title = "VPN Live Edits"
    alias = "vpn-live-edits"
    description = "Policies and endpoint groups can be edited while in use"
    updated = "2026-12-31T18:00:00-00:00"
