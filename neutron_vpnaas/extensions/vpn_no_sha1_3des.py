"""Tells clients that policies get SHA-256 unless they name a hash.

Without it, Heat sends sha1 for a template that names none. neutron-lib's own
definition would refuse the templates that do name sha1, and the library of
Neutron 28 lacks it.
"""

from neutron_vpnaas.extensions.schema import _descriptor


class Vpn_no_sha1_3des(_descriptor.Descriptor):
    title = "VPN remove deprecated sha1 and 3des"
    alias = "vpn-no-sha1-3des"
    description = "Policies get sha256 unless they name a hash"
    updated = "2025-03-30T09:00:00-00:00"
