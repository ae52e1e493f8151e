"""Moving routers between VPN agents with next to no outage."""

from typing import Any

from neutron_lib.api import extensions

from neutron_vpnaas.extensions.schema import scheduling


class Vpn_agent_move(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Agent Move"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-agent-move"

    @classmethod
    def get_description(cls) -> str:
        return "Move a router to another VPN agent, or drain an agent"

    @classmethod
    def get_updated(cls) -> str:
        return "2026-12-25T10:00:00-00:00"

    @classmethod
    def get_resources(cls) -> list[Any]:
        return [scheduling.route("vpn-drains", scheduling.Drain(), "agent")]
