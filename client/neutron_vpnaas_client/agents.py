"""The operator's commands for the routers of OVN VPN agents."""

import argparse
from typing import Any

from osc_lib.command import command

from neutron_vpnaas_client import _registrations
from neutron_vpnaas_client import api

_SCHEDULER = "vpn-agent-scheduler"
_MOVE = "vpn-agent-move"
_AGENT_TYPE = "VPN Agent"
_AGENT_FIELDS = ("id", "host", "alive")
_AGENT_HELP = "VPN agent (host name or ID)"
_ROUTER_HELP = "Router (name or ID)"
_TITLES = ("Router ID", "Router", "Agent ID", "Host", "Alive")


def _agent(cloud: api.Api, host_or_id: str) -> api.Resource:
    return cloud.find(
        "agents",
        "VPN agent",
        host_or_id,
        "host",
        fields=_AGENT_FIELDS,
        agent_type=_AGENT_TYPE,
    )


def _routers_of(agent: api.Resource) -> str:
    return f"agents/{agent['id']}/vpn-routers"


def _row(router: api.Resource, agent: api.Resource | None) -> list[Any]:
    of_agent = [agent[name] if agent else None for name in _AGENT_FIELDS]
    return [router["id"], router["name"], *of_agent]


def _placement(cloud: api.Api, router: api.Resource) -> api.Table:
    agents = cloud.call("GET", f"routers/{router['id']}/vpn-agents")["agents"]
    return _TITLES, [_row(router, agent) for agent in agents or [None]]


class ListRouters(command.Lister):
    """List the routers of VPN agents"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        only = parser.add_mutually_exclusive_group()
        only.add_argument("--agent", metavar="<agent>", help=_AGENT_HELP)
        only.add_argument("--router", metavar="<router>", help=_ROUTER_HELP)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, _SCHEDULER)
        if parsed_args.router:
            router = cloud.find("routers", "router", parsed_args.router)
            return _placement(cloud, router)
        if parsed_args.agent:
            agents = [_agent(cloud, parsed_args.agent)]
        else:
            agents = list(cloud.list("agents", agent_type=_AGENT_TYPE))
        return _TITLES, [
            _row(router, agent)
            for agent in agents
            for router in cloud.call("GET", _routers_of(agent))["routers"]
        ]


class _OnRouter(command.Lister):
    """Each shows where the router is afterwards."""

    extension = _SCHEDULER
    method: str

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("agent", metavar="<agent>", help=_AGENT_HELP)
        parser.add_argument("router", metavar="<router>", help=_ROUTER_HELP)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, self.extension)
        path = _routers_of(_agent(cloud, parsed_args.agent))
        router = cloud.find("routers", "router", parsed_args.router)
        if self.method == "POST":
            cloud.call("POST", path, json={"router_id": router["id"]})
        else:
            cloud.call(self.method, f"{path}/{router['id']}")
        return _placement(cloud, router)


class AddRouter(_OnRouter):
    """Give a VPN agent a router that has none"""

    method = "POST"


class RemoveRouter(_OnRouter):
    """Take a router from its VPN agent, which ends its tunnels"""

    method = "DELETE"


class MoveRouter(_OnRouter):
    """Move a router to this VPN agent, with next to no outage"""

    extension, method = _MOVE, "PUT"


class Drain(command.Lister):
    """Move all routers off a VPN agent; fail if any has to stay"""

    _is_complete = True

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("agent", metavar="<agent>", help=_AGENT_HELP)
        parser.add_argument(
            "--disable",
            action="store_true",
            help="Also keep new routers off the agent",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, _MOVE)
        if getattr(parsed_args, "disable", False):
            _registrations.set_enabled(self.app, parsed_args.agent, False)
        path = f"agents/{_agent(cloud, parsed_args.agent)['id']}/vpn-drains"
        result = cloud.call("POST", path)["drain"]
        self._is_complete = not result["failed"]
        return ("Router ID", "New Agent ID", "Failure"), [
            *([id_, agent, None] for id_, agent in result["moved"].items()),
            *([id_, None, why] for id_, why in result["failed"].items()),
        ]

    def run(self, parsed_args: argparse.Namespace) -> int:
        return super().run(parsed_args) or int(not self._is_complete)
