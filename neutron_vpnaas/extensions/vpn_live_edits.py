"""Tells clients that what a connection uses can be edited, or exchanged."""

from neutron_lib.api import extensions


class Vpn_live_edits(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Live Edits"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-live-edits"

    @classmethod
    def get_description(cls) -> str:
        return "Policies and endpoint groups can be edited while in use"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-31T18:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]
