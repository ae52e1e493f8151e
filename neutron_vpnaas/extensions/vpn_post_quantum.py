"""Protection for traffic that is recorded now, to be decrypted later."""

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes


class Vpn_post_quantum(_descriptor.Descriptor):
    title = "VPN Post-Quantum Keys"
    alias = "vpn-post-quantum"
    description = "RFC 8784 keys, and ML-KEM as an additional key exchange"
    updated = "2026-12-31T22:00:00-00:00"
    fields = attributes.POST_QUANTUM
