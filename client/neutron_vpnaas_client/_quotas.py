"""A project's quotas for VPN resources, which the stock command cannot set."""

import argparse
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _projects
from neutron_vpnaas_client import api

# The option for each resource.
_OPTIONS = {
    "vpnservice": "--services",
    "ikepolicy": "--ike-policies",
    "ipsecpolicy": "--ipsec-policies",
    "endpoint_group": "--endpoint-groups",
    "ipsec_site_connection": "--connections",
    "certificate": "--certificates",
}


class Show(command.Lister):
    """List a project's VPN quotas, and how much of each it uses"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "project", metavar="<project>", help="Project (name or ID)"
        )
        _projects.add_domain(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, "quota_details")
        project_id = _projects.find_id(
            self.app, parsed_args.project, parsed_args.project_domain
        )
        self._change(cloud, project_id, parsed_args)
        quotas = cloud.call("GET", f"quotas/{project_id}/details")["quota"]
        return ("Resource", "Limit", "In Use"), [
            [name, quotas[name]["limit"], quotas[name]["used"]]
            for name in _OPTIONS
            if name in quotas
        ]

    def _change(
        self, cloud: api.Api, project_id: str, args: argparse.Namespace
    ) -> None:
        pass


class Set(Show):
    """Set a project's VPN quotas; -1 is unlimited"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for name, option in _OPTIONS.items():
            parser.add_argument(
                option,
                dest=name,
                metavar="<limit>",
                type=int,
                help=f"The quota {name}",
            )
        parser.add_argument(
            "--force",
            action="store_true",
            help="Allow a limit below what is in use",
        )
        return parser

    def _change(
        self, cloud: api.Api, project_id: str, args: argparse.Namespace
    ) -> None:
        if not (limits := _options.given(args, _OPTIONS)):
            raise exceptions.CommandError(
                f"Give one or more of {', '.join(_OPTIONS.values())}."
            )
        force = {"force": True} if args.force else {}
        cloud.update("quotas", project_id, limits | force)
