"""Tells clients that policies take the AES-CTR ciphers."""

from neutron_lib.api import extensions
from neutron_lib.api.definitions import vpn_aes_ctr

from neutron_vpnaas.extensions.schema import attributes


class Vpn_aes_ctr(extensions.APIExtensionDescriptor):
    api_definition = vpn_aes_ctr

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        # The library's map would replace our field, which has them already.
        return {}
