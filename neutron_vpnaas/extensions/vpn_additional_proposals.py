"""The algorithms that a policy tries after its own."""

from neutron_lib.api import extensions

from neutron_vpnaas.extensions.schema import attributes


class Vpn_additional_proposals(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Additional Proposals"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-additional-proposals"

    @classmethod
    def get_description(cls) -> str:
        return "A policy can offer and accept several sets of algorithms"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-31T18:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return attributes.PROPOSALS
