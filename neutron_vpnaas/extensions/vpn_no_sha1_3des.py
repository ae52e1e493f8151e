"""Tells clients that policies get SHA-256 unless they name a hash.

Without it, Heat sends sha1 for a template that names none. neutron-lib's own
definition would refuse the templates that do name sha1, and the library of
Neutron 28 lacks it.
"""

from neutron_lib.api import extensions


class Vpn_no_sha1_3des(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN remove deprecated sha1 and 3des"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-no-sha1-3des"

    @classmethod
    def get_description(cls) -> str:
        return "Policies get sha256 unless they name a hash"

    @classmethod
    def get_updated(cls) -> str:
        return "2025-03-30T09:00:00-00:00"

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return ["vpnaas"]
