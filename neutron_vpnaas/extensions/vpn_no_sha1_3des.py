"""Tells clients that policies get SHA-256 unless they name a hash.

Without it, Heat sends sha1 for a template that names none.
"""

from neutron_lib.api import extensions
from neutron_lib.api.definitions import vpn_no_sha1_3des

from neutron_vpnaas.extensions.schema import attributes


class Vpn_no_sha1_3des(extensions.APIExtensionDescriptor):
    api_definition = vpn_no_sha1_3des

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        # The library's map would refuse the templates that do name sha1.
        return {}
