"""Changing a key without putting it on a command line."""

import argparse
import sys
from typing import Any

from osc_lib import exceptions

from neutron_vpnaas_client import _key_input
from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _tunnels
from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections

_EXPIRY = "previous_key_expires_at"


class RotateKey(connections.OnConnection):
    """Change the pre-shared key of an IPsec site connection

    It asks for the key unless told otherwise. Without --grace-period, the
    tunnel is down until the far end has the same key.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        source = parser.add_mutually_exclusive_group()
        source.add_argument(
            "--file",
            metavar="<file>",
            help="Read the key from this file, or from standard input for -",
        )
        source.add_argument(
            "--generate",
            action="store_true",
            help="Make a random key, and show it",
        )
        _options.add_verbatim(parser)
        parser.add_argument(
            "--grace-period",
            metavar="<seconds>",
            type=int,
            help="Let the old key work so long, or until the new one has",
        )
        parser.add_argument(
            "--tunnel",
            type=int,
            choices=(1, 2),
            help="The tunnel of a route-based connection whose key changes",
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        grace_period = parsed_args.grace_period
        tunnel = getattr(parsed_args, "tunnel", None)
        extension = "vpnaas" if grace_period is None else "vpn-key-rotation"
        cloud = api.Api(self.app, _tunnels.EXTENSION if tunnel else extension)
        row = cloud.connection(parsed_args.connection, fields=())
        if not tunnel and len(row.get("tunnels") or ()) > 1:
            raise exceptions.CommandError(
                "Each of its two tunnels has a key. Give --tunnel 1 or 2."
            )
        key, shown = _new_key(parsed_args), {"id": row["id"]}
        if grace_period is not None:
            body = {"psk": key, "grace_period": grace_period}
            body |= {"tunnel": tunnel} if tunnel else {}
            path = f"{api.CONNECTIONS}/{row['id']}/rotate_key"
            reply = cloud.call("PUT", path, json={"rotate_key": body})
            shown[_EXPIRY] = reply["rotate_key"][_EXPIRY]
        elif tunnel:
            _tunnels.edit(cloud, row, tunnel, {"psk": key})
        else:
            cloud.update(api.CONNECTIONS, row["id"], {"psk": key})
        if parsed_args.generate:
            shown["psk"] = key
        return list(shown), list(shown.values())


def _new_key(parsed_args: argparse.Namespace) -> str:
    if parsed_args.generate:
        return _key_input.generate()
    if parsed_args.file is None and sys.stdin.isatty():
        return _key_input.ask()
    name = "-" if parsed_args.file is None else parsed_args.file
    return _key_input.read(name, parsed_args.verbatim)
