"""The algorithms that a policy tries after its own."""

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes


class Vpn_additional_proposals(_descriptor.Descriptor):
    title = "VPN Additional Proposals"
    alias = "vpn-additional-proposals"
    description = "A policy can offer and accept several sets of algorithms"
    updated = "2026-12-31T18:00:00-00:00"
    fields = attributes.PROPOSALS
