"""Keeping new routers off an OVN VPN agent, and retiring one."""

from typing import Any

from neutron.api import extensions as neutron_extensions
from neutron.api import wsgi
from neutron.api.v2 import resource
from neutron_lib import exceptions
from neutron_lib import rpc
from neutron_lib.api import converters
from neutron_lib.api import extensions
from neutron_lib.api import faults

from neutron_vpnaas.extensions.schema import _operators

_NAME = "agent_registration"


class Vpn_agent_registrations(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Agent Registrations"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-agent-registrations"

    @classmethod
    def get_description(cls) -> str:
        return "Keep new routers off a VPN agent, or retire the agent"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-29T10:00:00-00:00"

    @classmethod
    def get_resources(cls) -> list[Any]:
        return [
            neutron_extensions.ResourceExtension(
                "agent-registrations",
                resource.Resource(_Controller(), faults.FAULT_MAP),
                path_prefix="/vpn",
            )
        ]


class _Controller(wsgi.Controller):
    def index(self, request: Any) -> dict[str, Any]:
        registrations, context = _allowed(request, "get")
        return {f"{_NAME}s": registrations.all(context)}

    def show(self, request: Any, id: str) -> dict[str, Any]:
        registrations, context = _allowed(request, "get")
        return {_NAME: registrations.one(context, id.lower())}

    def update(
        self, request: Any, id: str, body: object = None
    ) -> dict[str, Any]:
        registrations, context = _allowed(request, "update")
        found = registrations.set_enabled(context, id.lower(), _enabled(body))
        _notify(request, "update", found)
        return {_NAME: found}

    def delete(self, request: Any, id: str) -> None:
        registrations, context = _allowed(request, "delete")
        registrations.retire(context, id.lower())
        _notify(request, "delete", {"id": id.lower()})


def _enabled(body: object) -> bool:
    fields = body.get(_NAME) if isinstance(body, dict) else None
    if not isinstance(fields, dict) or set(fields) != {"enabled"}:
        raise exceptions.InvalidInput(
            error_message=f'the body must be {{"{_NAME}": '
            '{"enabled": true or false}}'
        )
    return bool(converters.convert_to_boolean(fields["enabled"]))


def _allowed(request: Any, action: str) -> tuple[Any, Any]:
    plugin, context = _operators.allowed(request, f"{action}_vpn_{_NAME}")
    return plugin.registrations, context


def _notify(request: Any, verb: str, fields: dict[str, Any]) -> None:
    rpc.get_notifier("network").info(
        request.context, f"vpn_{_NAME}.{verb}.end", {_NAME: fields}
    )
