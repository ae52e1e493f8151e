"""Which agent runs the VPNs of an OVN router."""

from typing import Any

from neutron_lib.api import extensions

from neutron_vpnaas.extensions.schema import scheduling


class Vpn_agent_scheduler(extensions.ExtensionDescriptor):
    @classmethod
    def get_name(cls) -> str:
        return "VPN Agent Scheduler"

    @classmethod
    def get_alias(cls) -> str:
        return "vpn-agent-scheduler"

    @classmethod
    def get_description(cls) -> str:
        return "List, add and remove the routers of VPN agents"

    @classmethod
    def get_updated(cls) -> str:
        return "2016-08-15T10:00:00-00:00"

    @classmethod
    def get_resources(cls) -> list[Any]:
        return [
            scheduling.route(
                "vpn-routers", scheduling.RoutersOfAgent(), "agent"
            ),
            scheduling.route(
                "vpn-agents", scheduling.AgentsOfRouter(), "router"
            ),
        ]
