"""Protection for traffic that is recorded now, to be decrypted later."""

from neutron_lib.api.definitions import vpn

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes
from neutron_vpnaas.extensions.schema import key_redaction
from neutron_vpnaas.extensions.schema import parsers
from neutron_vpnaas.ike import limits


def _post_quantum() -> attributes.AttributeMap:
    exchange = parsers.optional(
        parsers.one_of(limits.ADDITIONAL_KEY_EXCHANGES)
    )
    key = key_redaction.redacting(parsers.optional(parsers.post_quantum_key))
    key_id = parsers.optional(parsers.post_quantum_key_id)
    return {
        **{
            collection: attributes.optional(
                "additional_key_exchange",
                exchange,
                default=None,
                is_filter=True,
            )
            for collection in (vpn.IKE_POLICIES, vpn.IPSEC_POLICIES)
        },
        vpn.IPSEC_SITE_CONNECTIONS: attributes.optional("ppk", key)
        | attributes.optional("ppk_id", key_id, is_filter=True),
    }


class Vpn_post_quantum(_descriptor.Descriptor):
    title = "VPN Post-Quantum Keys"
    alias = "vpn-post-quantum"
    description = "RFC 8784 keys, and ML-KEM as an additional key exchange"
    updated = "2026-12-31T22:00:00-00:00"
    fields = _post_quantum()
