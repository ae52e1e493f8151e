"""Tells clients that an IPsec policy can do without PFS."""

from neutron_lib.api import extensions


class Vpn_no_pfs(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN without PFS"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-no-pfs"

    @classmethod
    def get_description(cls) -> str:
        return "An IPsec policy may have the pfs none"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-31T10:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]
