"""Whether the agent has applied a connection's last edit."""

from neutron_lib.api import extensions

from neutron_vpnaas.extensions.schema import attributes


class Vpn_generations(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Generations"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-generations"

    @classmethod
    def get_description(cls) -> str:
        return "The generation of a connection, and the one that is applied"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-29T10:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return attributes.GENERATIONS
