"""Tells clients that peer_id and local_id take key ids."""

from neutron_lib.api import extensions


class Vpn_key_ids(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN key ids"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-key-ids"

    @classmethod
    def get_description(cls) -> str:
        return "The identities of a connection may be key ids"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-31T10:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]
