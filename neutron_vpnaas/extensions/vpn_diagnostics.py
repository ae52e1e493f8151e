"""Why a tunnel is down, and the means to mend it."""

from typing import Any

from neutron_lib.api import extensions

from neutron_vpnaas.extensions.schema import actions
from neutron_vpnaas.extensions.schema import attributes


class Vpn_diagnostics(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Diagnostics"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-diagnostics"

    @classmethod
    def get_description(cls) -> str:
        return "Status reasons, diagnostics, reset and peer configurations"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-25T10:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return attributes.DIAGNOSTICS

    @classmethod
    def get_pecan_resources(cls) -> list[Any]:
        return actions.pecan_routes()
