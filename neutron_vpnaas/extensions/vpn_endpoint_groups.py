"""Lists of local subnets or peer CIDRs that connections share."""

from typing import Any

from neutron_lib.api import extensions
from neutron_lib.api.definitions import vpn_endpoint_groups

from neutron_vpnaas.extensions.schema import attributes


class Vpn_endpoint_groups(extensions.APIExtensionDescriptor):
    api_definition = vpn_endpoint_groups

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return attributes.ENDPOINT_GROUPS

    @classmethod
    def get_resources(cls) -> list[Any]:
        return attributes.routes(attributes.ENDPOINT_GROUPS)
