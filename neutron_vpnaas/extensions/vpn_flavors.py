"""The flavor that picks the provider of a service."""

from neutron_lib.api import extensions
from neutron_lib.api.definitions import vpn_flavors

from neutron_vpnaas.extensions.schema import attributes


class Vpn_flavors(extensions.APIExtensionDescriptor):
    api_definition = vpn_flavors

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return attributes.FLAVORS
