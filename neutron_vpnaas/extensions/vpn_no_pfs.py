"""Tells clients that an IPsec policy can do without PFS."""

from neutron_vpnaas.extensions.schema import _descriptor


class Vpn_no_pfs(_descriptor.Descriptor):
    title = "VPN without PFS"
    alias = "vpn-no-pfs"
    description = "An IPsec policy may have the pfs none"
    updated = "2026-12-31T10:00:00-00:00"
