"""The tunnels of a route-based connection."""

import argparse
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _key_input
from neutron_vpnaas_client import _options
from neutron_vpnaas_client import api

EXTENSION = "vpn-route-based"
_SETTINGS = {
    "peer_address": "Peer Address",
    "peer_id": "Peer ID",
    "local_inside_address": "Local Inside Address",
    "peer_inside_address": "Peer Inside Address",
}
_TITLES = _SETTINGS | {
    "status": "Status",
    "status_reason": "Reason",
    "status_detail": "Detail",
}


def edit(
    cloud: api.Api, row: api.Resource, number: int, changes: api.Resource
) -> api.Resource:
    tunnels = settings(row)
    tunnel = tunnels[_index(row, number)]
    if "peer_address" in changes and (
        tunnel["peer_id"] == tunnel["peer_address"]
    ):
        tunnel["peer_id"] = changes["peer_address"]
    tunnel.update(changes)
    return cloud.update(api.CONNECTIONS, row["id"], {"tunnels": tunnels})


def _tunnels(row: api.Resource) -> list[api.Resource]:
    if not row["tunnels"]:
        raise exceptions.CommandError(
            f"Connection '{row['name'] or row['id']}' is policy-based, so it "
            "has no list of tunnels."
        )
    return list(row["tunnels"])


def settings(row: api.Resource) -> list[api.Resource]:
    """Leave the keys out, so that the server keeps them."""
    return [{name: each[name] for name in _SETTINGS} for each in _tunnels(row)]


def identity(tunnel: api.Resource) -> str:
    """Give the peer's identity. An agent holds one key for each identity."""
    typed: str = tunnel.get("peer_id") or tunnel["peer_address"]
    return typed.strip().lstrip("@").lower()


def _key_for(new: api.Resource, row: api.Resource) -> str:
    """Make a key, unless the first tunnel has the same identity."""
    if identity(new) != identity(row):
        return _key_input.generate()
    if not row.get("psk"):
        raise exceptions.CommandError(
            "A tunnel with the first one's peer ID needs its key too. Give "
            "that key with --key-file."
        )
    return str(row["psk"])


def _index(row: api.Resource, number: int) -> int:
    if number > len(_tunnels(row)):
        raise exceptions.CommandError("The connection has only one tunnel.")
    return number - 1


def _add_number(parser: Any) -> Any:
    parser.add_argument(
        "tunnel", metavar="<tunnel>", type=int, choices=(1, 2), help="1 or 2"
    )
    return parser


def _add_settings(parser: Any, is_new: bool) -> Any:
    parser.add_argument(
        "--peer-address",
        metavar="<address>",
        required=is_new,
        help="The far end's public address",
    )
    parser.add_argument(
        "--peer-id",
        metavar="<identity>",
        help="The far end's identity, if that is not its address",
    )
    for side, whose in (("local", "This cloud's"), ("peer", "The far end's")):
        parser.add_argument(
            f"--{side}-inside-address",
            metavar="<address>",
            type=_options.address,
            help=f"{whose} address inside the tunnel",
        )
    return parser


class List(command.Lister):
    """List the tunnels of a route-based connection, with their statuses"""

    def get_parser(self, prog_name: str) -> Any:
        return _options.add_connection(super().get_parser(prog_name))

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, EXTENSION)
        row = cloud.connection(parsed_args.connection, fields=())
        row = self._change(cloud, row, parsed_args)
        return ["Tunnel", *_TITLES.values()], [
            [number, *(tunnel[name] for name in _TITLES)]
            for number, tunnel in enumerate(_tunnels(row), 1)
        ]

    def _change(
        self, cloud: api.Api, row: api.Resource, args: argparse.Namespace
    ) -> api.Resource:
        return row


class Set(List):
    """Change the addresses or the identity of a tunnel

    To change its key: openstack vpn ipsec site connection rotate key
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = _add_number(super().get_parser(prog_name))
        return _add_settings(parser, is_new=False)

    def _change(
        self, cloud: api.Api, row: api.Resource, args: argparse.Namespace
    ) -> api.Resource:
        return edit(cloud, row, args.tunnel, _options.given(args, _SETTINGS))


class Add(List):
    """Give a route-based connection its second tunnel"""

    def get_parser(self, prog_name: str) -> Any:
        parser = _add_settings(super().get_parser(prog_name), is_new=True)
        parser.add_argument(
            "--key-file",
            metavar="<file>",
            help="Read its key from this file, or from standard input for -. "
            "Without it, a key is made, and 'peer config' shows it",
        )
        _options.add_verbatim(parser)
        return parser

    def _change(
        self, cloud: api.Api, row: api.Resource, args: argparse.Namespace
    ) -> api.Resource:
        new = _options.given(args, _SETTINGS)
        if args.key_file is not None:
            new["psk"] = _key_input.read(args.key_file, args.verbatim)
        elif row["auth_mode"] == "psk":
            new["psk"] = _key_for(new, row)
        fields = {"tunnels": [*settings(row), new]}
        return cloud.update(api.CONNECTIONS, row["id"], fields)


class Remove(List):
    """Take one of its two tunnels from a route-based connection"""

    def get_parser(self, prog_name: str) -> Any:
        return _add_number(super().get_parser(prog_name))

    def _change(
        self, cloud: api.Api, row: api.Resource, args: argparse.Namespace
    ) -> api.Resource:
        tunnels = settings(row)
        del tunnels[_index(row, args.tunnel)]
        return cloud.update(api.CONNECTIONS, row["id"], {"tunnels": tunnels})
