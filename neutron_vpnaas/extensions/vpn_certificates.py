"""Certificates, and connections that authenticate with them."""

from typing import Any

from neutron_lib.api.definitions import vpn

from neutron_vpnaas.extensions.schema import _descriptor
from neutron_vpnaas.extensions.schema import attributes
from neutron_vpnaas.extensions.schema import key_redaction
from neutron_vpnaas.extensions.schema import parsers


def _certificate() -> dict[str, dict[str, Any]]:
    def pem(name: str, most_kib: int, **more: Any) -> dict[str, Any]:
        parser = parsers.optional(parsers.document(most_kib))
        return attributes.optional(
            name, key_redaction.redacting(parser), **more
        )

    chain = key_redaction.redacting(parsers.document(32))
    facts = (
        *("has_private_key", "subject", "issuer", "names", "fingerprint"),
        "key_type",
    )
    common = vpn.RESOURCE_ATTRIBUTE_MAP[vpn.IKE_POLICIES]
    return {
        **{
            name: attributes.field(name, common[name])
            for name in ("id", "tenant_id", "name", "description")
        },
        "certificate": attributes.field(
            "certificate", attributes.WRITABLE, chain
        ),
        **pem("private_key", 16, is_visible=False),
        **pem("crl", 128),
        **{name: dict(attributes.READ_ONLY) for name in facts},
        "expires_at": attributes.READ_ONLY | {"is_sort_key": True},
    }


def _certificate_use() -> dict[str, dict[str, Any]]:
    modes = parsers.one_of(("psk", "certificate"))
    return {
        **attributes.optional("auth_mode", modes, is_filter=True),
        **attributes.optional(
            "local_certificate_id",
            parsers.optional(parsers.object_id),
            is_filter=True,
        ),
        **attributes.optional(
            "peer_ca_id", parsers.optional(parsers.object_id), is_filter=True
        ),
    }


_RESOURCE = {"certificates": _certificate()}


class Vpn_certificates(_descriptor.Descriptor):
    title = "VPN Certificates"
    alias = "vpn-certificates"
    description = "Certificates and CAs in place of a pre-shared key"
    updated = "2026-12-31T22:00:00-00:00"
    fields = _RESOURCE | {vpn.IPSEC_SITE_CONNECTIONS: _certificate_use()}

    @classmethod
    def update_attributes_map(
        cls,
        extended_attributes: dict[str, Any],
        extension_attrs_map: dict[str, Any] | None = None,
    ) -> None:
        """Give the routes the fields that other extensions add."""
        for name, fields in _RESOURCE.items():
            fields.update(extended_attributes[name])

    @classmethod
    def get_resources(cls) -> list[Any]:
        return attributes.routes(_RESOURCE)
