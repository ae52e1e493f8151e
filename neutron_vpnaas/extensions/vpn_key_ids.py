"""Tells clients that peer_id and local_id take key ids."""

from neutron_vpnaas.extensions.schema import _descriptor


class Vpn_key_ids(_descriptor.Descriptor):
    title = "VPN key ids"
    alias = "vpn-key-ids"
    description = "The identities of a connection may be key ids"
    updated = "2026-12-31T10:00:00-00:00"
