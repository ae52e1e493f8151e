"""Changing the members of an endpoint group."""

import argparse
import contextlib
import ipaddress
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections


class _Edit(command.ShowOne):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "group", metavar="<endpoint-group>", help="Name or ID"
        )
        parser.add_argument(
            "values",
            metavar="<value>",
            nargs="+",
            help="A CIDR or a subnet (name or ID), as the group's type says",
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, "vpn-live-edits")
        group = cloud.find(
            _rest.GROUPS, "endpoint group", parsed_args.group, fields=()
        )
        members = {_meaning(each): each for each in group["endpoints"]}
        values = parsed_args.values
        if group["type"] == "subnet":
            # A member can be removed even if its subnet is out of sight.
            values = [
                members.get(each)
                or cloud.find("subnets", "subnet", each)["id"]
                for each in values
            ]
        self._edit(members, {_meaning(each): each for each in values})
        fields = {"endpoints": list(members.values())}
        group = cloud.update(_rest.GROUPS, group["id"], fields)
        return ["id", "endpoints"], [group["id"], group["endpoints"]]

    def _edit(self, members: dict[str, str], named: dict[str, str]) -> None:
        raise NotImplementedError


class AddEndpoint(_Edit):
    """Add subnets or CIDRs to an endpoint group, even while it is in use"""

    def _edit(self, members: dict[str, str], named: dict[str, str]) -> None:
        for meaning, text in named.items():
            members.setdefault(meaning, text)


class RemoveEndpoint(_Edit):
    """Take subnets or CIDRs from an endpoint group, even while it is in use"""

    def _edit(self, members: dict[str, str], named: dict[str, str]) -> None:
        for meaning, text in named.items():
            if members.pop(meaning, None) is None:
                raise exceptions.CommandError(
                    f"The group does not have {text}. Nothing changed."
                )


def _meaning(endpoint: str) -> str:
    with contextlib.suppress(ValueError):
        return str(ipaddress.ip_network(endpoint.strip(), strict=False))
    return endpoint
