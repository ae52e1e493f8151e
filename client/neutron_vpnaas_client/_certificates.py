"""The commands for certificates."""

import argparse
import contextlib
import functools
import getpass
import sys
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _certificate_files
from neutron_vpnaas_client import _files
from neutron_vpnaas_client import _key_input
from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _projects
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import _tables
from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections

EXTENSION = "vpn-certificates"
_TITLES = {
    "id": "ID",
    "name": "Name",
    "subject": "Subject",
    "issuer": "Issuer",
    "expires_at": "Expires At",
    "has_private_key": "Has Private Key",
}
_PEM_FIELDS = ("certificate", "crl")


def find(cloud: _rest.Client, name_or_id: str) -> api.Resource:
    return cloud.find(_rest.CERTIFICATES, "certificate", name_or_id, fields=())


class _Upload:
    """The fields that the files on a command line give."""

    def __init__(self, args: argparse.Namespace) -> None:
        self._args = args

    def fields(self) -> api.Resource:
        args, fields = self._args, dict[str, Any]()
        files = [self._read(name, "certificates") for name in args.files]
        keys = [key for each in files for key in each.keys]
        if args.private_key is not None:
            keys = self._read(args.private_key, "keys").keys
        if len(set(map(_certificate_files.key_text, keys))) > 1:
            raise exceptions.CommandError(
                "There are several private keys. Give one with --private-key."
            )
        key = keys[0] if keys else None
        if chain := [found for each in files for found in each.certificates]:
            fields["certificate"] = _certificate_files.chain_text(chain, key)
        if args.no_private_key:
            fields["private_key"] = None
        elif key:
            fields["private_key"] = _certificate_files.key_text(key)
        crls = [crl for each in files for crl in each.crls]
        if args.crl is not None:
            crls = self._read(args.crl, "crls").crls
        if args.no_crl:
            fields["crl"] = None
        elif crls:
            fields["crl"] = _certificate_files.crl_text(crls)
        return fields

    def _read(self, name: str, part: str) -> _certificate_files.Contents:
        what = {
            "certificates": "a certificate",
            "keys": "a private key",
            "crls": "a CRL",
        }[part]
        data = _files.read(name, what)
        try:
            found = _certificate_files.parse(data, lambda: self._password)
        except ValueError as error:
            raise _files.unreadable(name, what, error) from None
        if not getattr(found, part):
            why = "it holds none, as PEM, DER, PKCS#7 or PKCS#12"
            raise _files.unreadable(name, what, why)
        return found

    @functools.cached_property
    def _password(self) -> bytes:
        if (name := self._args.password_file) is not None:
            return _key_input.read(name, True, "a password").encode()
        if sys.stdin.isatty():
            with contextlib.suppress(EOFError):
                return getpass.getpass("Password of the file: ").encode()
        raise exceptions.CommandError(
            "A file has a password. Give it with --password-file."
        )


def _add_files(parser: Any, is_new: bool) -> Any:
    parser.add_argument("--description", metavar="<description>")
    parser.add_argument(
        "--file",
        dest="files",
        metavar="<file>",
        action="append",
        default=[],
        required=is_new,
        help="The certificate, as PEM, DER, PKCS#7 or PKCS#12. Repeat it for "
        "the chain. A private key or a CRL in it is sent too",
    )
    for name, title in (("private-key", "private key"), ("crl", "CRL")):
        one = parser.add_mutually_exclusive_group()
        one.add_argument(
            f"--{name}", metavar="<file>", help=f"The file of its {title}"
        )
        one.add_argument(
            f"--no-{name}", action="store_true", help=f"Store no {title}"
        )
    parser.add_argument(
        "--password-file",
        metavar="<file>",
        help="Read the files' password from here, or from standard input for "
        "-. Otherwise it is asked for",
    )
    return parser


def _add_certificate(parser: Any, **more: Any) -> Any:
    parser.add_argument(
        "certificate", metavar="<certificate>", help="Name or ID", **more
    )
    return parser


def _shown(row: api.Resource, args: argparse.Namespace) -> connections.Shown:
    """Leave the long texts out, unless they are asked for."""
    hidden = {*_PEM_FIELDS, "tenant_id"} - set(args.columns)
    row = {name: row[name] for name in sorted(row.keys() - hidden)} | {
        "has_crl": bool(row["crl"])
    }
    return list(row), list(row.values())


class Create(command.ShowOne):
    """Upload a certificate with its private key, or that of a CA"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("name", metavar="<name>", help="Its name")
        parser.add_argument(
            "--project", metavar="<project>", help="Its owner (name or ID)"
        )
        _projects.add_domain(parser)
        return _add_files(parser, is_new=True)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, EXTENSION)
        fields = _options.given(parsed_args, ["name", "description"])
        fields |= _projects.as_field(self.app, parsed_args)
        fields |= _Upload(parsed_args).fields()
        return _shown(cloud.create(_rest.CERTIFICATES, fields), parsed_args)


class Set(command.ShowOne):
    """Renew a certificate, or change its CRL or its name"""

    def get_parser(self, prog_name: str) -> Any:
        parser = _add_certificate(super().get_parser(prog_name))
        parser.add_argument("--name", metavar="<name>")
        return _add_files(parser, is_new=False)

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, EXTENSION)
        id_ = find(cloud, parsed_args.certificate)["id"]
        fields = _options.given(parsed_args, ["name", "description"])
        fields |= _Upload(parsed_args).fields()
        row = cloud.update(_rest.CERTIFICATES, id_, fields)
        return _shown(row, parsed_args)


class Show(command.ShowOne):
    """Show a certificate's subject, names, issuer, fingerprint and expiry

    To save it: -f value -c certificate > FILE. The column crl is alike.
    """

    def get_parser(self, prog_name: str) -> Any:
        return _add_certificate(super().get_parser(prog_name))

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        row = find(api.Api(self.app, EXTENSION), parsed_args.certificate)
        return _shown(row, parsed_args)


class List(command.Lister):
    """List certificates, the first to expire first"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        _projects.add_filter(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        rows = api.Api(self.app, EXTENSION).list(
            _rest.CERTIFICATES,
            fields=list(_TITLES),
            sort_key="expires_at",
            sort_dir="asc",
            **_projects.as_field(self.app, parsed_args),
        )
        return _tables.of(_TITLES, rows)


class Delete(command.Command):
    """Delete certificates that no connection uses"""

    def get_parser(self, prog_name: str) -> Any:
        return _add_certificate(super().get_parser(prog_name), nargs="+")

    def take_action(self, parsed_args: argparse.Namespace) -> None:
        cloud = api.Api(self.app, EXTENSION)
        ids = [find(cloud, name)["id"] for name in parsed_args.certificate]
        for id_ in dict.fromkeys(ids):
            cloud.call("DELETE", f"{_rest.CERTIFICATES}/{id_}")
