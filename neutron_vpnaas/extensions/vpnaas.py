"""Services, IKE and IPsec policies, and site connections."""

from typing import Any

from neutron_lib.api import extensions
from neutron_lib.api.definitions import vpn

from neutron_vpnaas.extensions.schema import attributes


class Vpnaas(extensions.APIExtensionDescriptor):
    api_definition = vpn

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return attributes.CORE

    @classmethod
    def get_resources(cls) -> list[Any]:
        return attributes.routes(attributes.CORE)
