"""Tells clients that peer_address takes 0.0.0.0, :: and %any."""

from neutron_vpnaas.extensions.schema import _descriptor


class Vpn_dynamic_peers(_descriptor.Descriptor):
    title = "VPN dynamic peers"
    alias = "vpn-dynamic-peers"
    description = "A connection's peer may call from any address"
    updated = "2026-12-31T10:00:00-00:00"
