"""The operator's commands to list, disable and retire OVN VPN agents."""

import argparse
from typing import Any

from osc_lib.command import command

from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import _tables
from neutron_vpnaas_client import api

EXTENSION = "vpn-agent-registrations"
_TITLES = {
    "id": "ID",
    "host": "Host",
    "alive": "Alive",
    "enabled": "Enabled",
    "routers": "Routers",
    "quick_failover": "Quick Failover",
}


def set_enabled(app: Any, host_or_id: str, enabled: bool) -> api.Resource:
    cloud = api.Api(app, EXTENSION)
    body = {"agent_registration": {"enabled": enabled}}
    reply = cloud.call("PUT", _path(cloud, host_or_id), json=body)
    return dict(reply["agent_registration"])


def _path(cloud: api.Api, host_or_id: str) -> str:
    agent = cloud.find(_rest.AGENTS, "VPN agent", host_or_id, "host")
    return f"{_rest.AGENTS}/{agent['id']}"


def _add_agent(parser: Any) -> Any:
    parser.add_argument(
        "agent", metavar="<agent>", help="VPN agent (host name or ID)"
    )
    return parser


class List(command.Lister):
    """List VPN agents, and whether each takes new routers"""

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        return _tables.of(
            _TITLES, api.Api(self.app, EXTENSION).list(_rest.AGENTS)
        )


class Set(command.Lister):
    """Keep new routers off a VPN agent, or allow them again"""

    def get_parser(self, prog_name: str) -> Any:
        parser = _add_agent(super().get_parser(prog_name))
        one = parser.add_mutually_exclusive_group(required=True)
        one.add_argument(
            "--enable", action="store_true", help="Allow new routers"
        )
        one.add_argument(
            "--disable",
            action="store_true",
            help="Give it no new router; it keeps those that it has",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        agent = set_enabled(self.app, parsed_args.agent, parsed_args.enable)
        return _tables.of(_TITLES, [agent])


class Retire(command.Command):
    """Take a drained and stopped VPN agent off the list; keep its chassis"""

    def get_parser(self, prog_name: str) -> Any:
        return _add_agent(super().get_parser(prog_name))

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        cloud = api.Api(self.app, EXTENSION)
        cloud.call("DELETE", _path(cloud, parsed_args.agent))
