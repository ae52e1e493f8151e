"""The commands `vpn connect` and `vpn disconnect`."""

import argparse
import ipaddress
import shlex
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _progress
from neutron_vpnaas_client import _projects
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections
from neutron_vpnaas_client._connect import arguments
from neutron_vpnaas_client._connect import far_end
from neutron_vpnaas_client._connect import plan as plans
from neutron_vpnaas_client._connect import planning
from neutron_vpnaas_client._connect import resources
from neutron_vpnaas_client._connect import router
from neutron_vpnaas_client._connect import settings

_EXTENSION = "vpn-endpoint-groups"


class ConnectTo(command.ShowOne):
    """Makes all that a connection needs, for one kind of far end."""

    defaults: far_end.Defaults

    def far_end(self, args: argparse.Namespace) -> far_end.FarEnd:
        raise NotImplementedError

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        arguments.add_common(parser, self.defaults)
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        far = self.far_end(parsed_args)
        self._cloud = cloud = api.Api(self.app, _EXTENSION)
        plan = planning.plan(cloud, parsed_args, far, self.defaults)
        row = _made_earlier(cloud, plan)
        with resources.Builder(cloud, plan) as builder:
            # The operator's policy may hide a key from the reply.
            keys = settings.keys(row or plan.connection, plan.chosen)
            if row is None:
                service = builder.service()
                _check_address(far, service, parsed_args.local_id)
                row = builder.connection(service)
            builder.let_peer_in()
            shown = settings.describe(cloud, resources.read(cloud, row)) | keys
        self._id = row["id"]
        return list(shown), list(shown.values())

    def run(self, parsed_args: argparse.Namespace) -> int:
        # The tunnel cannot come up before the user has seen the settings.
        status = super().run(parsed_args)
        if parsed_args.wait:
            self.app.stdout.flush()
            _progress.follow(
                self._cloud, [self._id], self.app.stderr, parsed_args.timeout
            )
        return status


class Connect(ConnectTo):
    """Make all that a VPN to another site needs, and show its settings

    It makes a key unless given one, and can be run again. With --peer, the
    connection is policy-based. With --tunnel it is route-based, and with
    --local-asn and --peer-asn too it uses BGP.
    """

    # Every daemon runs these, under upstream too.
    defaults = far_end.Defaults(
        "aes-256,sha384,group15", "aes-256,sha384,group15", 28800, 3600
    )

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        one = parser.add_mutually_exclusive_group(required=True)
        one.add_argument(
            "--peer",
            metavar="<address>",
            type=str.strip,
            help="The far end's public address or DNS name",
        )
        arguments.add_tunnel(one, required=False)
        parser.add_argument(
            "--peer-id",
            metavar="<identity>",
            help="The far end's identity, if that is not its address",
        )
        _options.add_bgp(parser)
        return parser

    def far_end(self, args: argparse.Namespace) -> far_end.FarEnd:
        identity = _options.given(args, ["peer_id"])
        if args.tunnel:
            has_bgp = _options.given(args, ["local_asn", "peer_asn"])
            return far_end.FarEnd(
                "bgp" if has_bgp else "routed",
                [identity | arguments.tunnel(each) for each in args.tunnel],
            )
        if not identity and args.peer in ("0.0.0.0", "::", "%any", "%any6"):
            raise exceptions.CommandError(
                "A peer whose address changes needs --peer-id."
            )
        tunnel = {"peer_address": args.peer, **identity}
        return far_end.FarEnd("static", [tunnel])


class Disconnect(command.Lister):
    """Remove a connection that a connect command made, and what it made for it

    Whatever another connection uses is kept.
    """

    _is_complete = True

    def get_parser(self, prog_name: str) -> Any:
        parser = _options.add_connection(super().get_parser(prog_name))
        parser.add_argument(
            "--project",
            metavar="<project>",
            help="Look for the name in this project, not in your own",
        )
        _projects.add_domain(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud, name = api.Api(self.app, _EXTENSION), parsed_args.connection
        # An admin sees all projects, and many may have a connection "aws".
        project_id = _projects.given_or_own(self.app, parsed_args)
        within = None if _rest.is_id(name) else project_id
        row = cloud.look_for(
            api.CONNECTIONS, "connection", name, fields=(), project_id=within
        )
        if row is None:
            outcomes = resources.remove_leftovers(cloud, name, project_id)
        elif resources.is_marked(row):
            outcomes = resources.remove_all(cloud, row)
        else:
            raise _not_ours(row)
        if not outcomes:
            raise exceptions.CommandError(
                f"There is no connection '{name}' in the project."
            )
        self._is_complete = not any(each.has_failed for each in outcomes)
        return ("Type", "ID", "Name", "Result"), [
            [
                *(each.kind, each.id, each.name),
                f"Kept: {each.error}" if each.error else "Removed",
            ]
            for each in outcomes
        ]

    def run(self, parsed_args: argparse.Namespace) -> int:
        return super().run(parsed_args) or int(not self._is_complete)


def _made_earlier(
    cloud: _rest.Client, plan: plans.Plan
) -> api.Resource | None:
    """Give the connection of that name, unless it is not the planned one."""
    row = cloud.look_for(
        api.CONNECTIONS,
        "connection",
        plan.name,
        fields=(),
        project_id=plan.project_id,
    )
    if row is None:
        return None
    if not resources.is_marked(row):
        raise _not_ours(row)
    if found := plans.differences(plan, resources.read(cloud, row)):
        raise exceptions.CommandError(
            f"Connection '{plan.name}' exists with other settings: "
            f"{'; '.join(found)}. Nothing changed. Edit it, choose another "
            f"name, or run: openstack vpn disconnect {shlex.quote(plan.name)}"
        )
    return row


def _not_ours(row: api.Resource) -> exceptions.CommandError:
    return exceptions.CommandError(
        f"Connection '{row['name'] or row['id']}' was not made by a connect "
        f"command: its description is not '{plans.MARK}'. Nothing changed."
    )


def _check_address(
    far: far_end.FarEnd, service: api.Resource, local_id: str | None
) -> None:
    if far.expected_address is None or local_id is not None:
        return
    ours = router.public_address(service, far.tunnels[0]["peer_address"])
    if ours != str(ipaddress.ip_address(far.expected_address)):
        raise exceptions.CommandError(
            f"The far end expects the address {far.expected_address}, but "
            f"the router's VPN service has {ours or 'none of that kind'}. "
            "Create the service first, and give the far end its address. If "
            f"NAT lies between, add --local-id {far.expected_address}."
        )
