"""Tells clients that peer_address takes 0.0.0.0, :: and %any."""

from neutron_lib.api import extensions


class Vpn_dynamic_peers(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN dynamic peers"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-dynamic-peers"

    @classmethod
    def get_description(cls) -> str:
        return "A connection's peer may call from any address"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-31T10:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]
