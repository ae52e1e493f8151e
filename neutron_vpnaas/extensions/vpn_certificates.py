"""Certificates, and connections that authenticate with them."""

from typing import Any

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes


class Vpn_certificates(_descriptor.Descriptor):
    title = "VPN Certificates"
    alias = "vpn-certificates"
    description = "Certificates and CAs in place of a pre-shared key"
    updated = "2026-12-31T22:00:00-00:00"
    fields = attributes.CERTIFICATES | attributes.CERTIFICATE_USE

    @classmethod
    def get_resources(cls) -> list[Any]:
        return attributes.routes(attributes.CERTIFICATES)
