"""Changing a key while the far end still has the old one."""

from neutron_lib.api import extensions

from neutron_vpnaas.extensions.schema import attributes


class Vpn_key_rotation(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Key Rotation"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-key-rotation"

    @classmethod
    def get_description(cls) -> str:
        return "A new key, while the previous one works for a grace period"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-31T18:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas", "vpn-diagnostics"]

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return attributes.KEY_ROTATION
