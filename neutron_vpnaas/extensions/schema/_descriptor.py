"""The base of the extensions that add only fields or values."""

from typing import ClassVar

from neutron_lib.api import extensions

from neutron_vpnaas.extensions.schema import attributes


class Descriptor(extensions.ExtensionDescriptor):
    title: ClassVar[str]
    alias: ClassVar[str]
    description: ClassVar[str]
    updated: ClassVar[str]
    required: ClassVar[tuple[str, ...]] = ("vpnaas",)
    fields: ClassVar[attributes.AttributeMap | None] = None

    @classmethod
    def get_name(cls) -> str:
        return cls.title

    @classmethod
    def get_alias(cls) -> str:
        return cls.alias

    @classmethod
    def get_description(cls) -> str:
        return cls.description

    @classmethod
    def get_updated(cls) -> str:
        return cls.updated

    @classmethod
    def get_required_extensions(cls) -> list[str]:
        return list(cls.required)

    @classmethod
    def get_extended_resources(cls, version: str) -> attributes.AttributeMap:
        return cls.fields or {}
