"""Changing a key without putting it on a command line."""

import argparse
import codecs
import getpass
import pathlib
import secrets
import sys
from typing import Any

from osc_lib import exceptions

from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections

_GENERATED_BYTES = 24
_MAX_FILE_BYTES = 4096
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
        parser.add_argument(
            "--verbatim",
            action="store_true",
            help="Keep the file's spaces, inner line breaks and NUL bytes",
        )
        parser.add_argument(
            "--grace-period",
            metavar="<seconds>",
            type=int,
            help="Let the old key work so long, or until the new one has",
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        grace_period = parsed_args.grace_period
        extension = "vpnaas" if grace_period is None else "vpn-key-rotation"
        cloud = api.Api(self.app, extension)
        id_ = cloud.connection(parsed_args.connection)["id"]
        if parsed_args.generate:
            key = secrets.token_hex(_GENERATED_BYTES)
        elif parsed_args.file is not None or not sys.stdin.isatty():
            key = _read("-" if parsed_args.file is None else parsed_args.file)
            key = key if parsed_args.verbatim else _without_doubt(key)
        else:
            key = _ask()
        path, shown = f"{api.CONNECTIONS}/{id_}", {"id": id_}
        if grace_period is None:
            body = {"ipsec_site_connection": {"psk": key}}
            cloud.call("PUT", path, json=body, log=False)
        else:
            body = {"rotate_key": {"psk": key, "grace_period": grace_period}}
            reply = cloud.call(
                "PUT", f"{path}/rotate_key", json=body, log=False
            )
            shown[_EXPIRY] = reply["rotate_key"][_EXPIRY]
        if parsed_args.generate:
            shown["psk"] = key
        return list(shown), list(shown.values())


def _ask() -> str:
    try:
        key, again = getpass.getpass("New key: "), getpass.getpass("Again: ")
    except EOFError:
        raise exceptions.CommandError("No key. Nothing changed.") from None
    if key != again:
        raise exceptions.CommandError("The two keys differ. Nothing changed.")
    return key


def _read(name: str) -> str:
    path = pathlib.Path(name).expanduser()
    try:
        with sys.stdin.buffer if name == "-" else path.open("rb") as file:
            data = file.read(_MAX_FILE_BYTES)
        is_wide = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
        # An editor's byte order mark and line ends are no part of the key.
        return data.decode("utf-16" if is_wide else "utf-8-sig").rstrip("\r\n")
    except OSError as error:
        why = error.strerror
    except UnicodeDecodeError:
        why = "it is not UTF-8 text"
    raise exceptions.CommandError(f"Cannot read a key from {name}: {why}")


def _without_doubt(text: str) -> str:
    """Refuse what an editor or a shell may have added to the key."""
    key = text.lstrip("\r\n")
    if "\0" in key:
        doubt = "has NUL bytes, as UTF-16 has. Save it as UTF-8"
    elif "\n" in key or "\r" in key:
        doubt = "has more than one line. Remove the others"
    elif key != key.strip():
        doubt = "begins or ends with a space. Remove it"
    else:
        return key
    raise exceptions.CommandError(
        f"The key {doubt}, or give --verbatim if it is meant. Nothing changed."
    )
