"""How a connection authenticates: by key or certificate, and with a PPK."""

import argparse
from typing import Any

from osc_lib import exceptions

from neutron_vpnaas_client import _certificates
from neutron_vpnaas_client import _key_input
from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import _tunnels
from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections
from neutron_vpnaas_client._connect import router

POST_QUANTUM = "vpn-post-quantum"
_PPK_BYTES = 32
_SHOWN = (
    *("id", "auth_mode", "local_certificate_id", "peer_ca_id"),
    *("local_id", "peer_id", "ppk_id"),
)


def add_options(parser: Any) -> None:
    parser.add_argument(
        "--certificate",
        metavar="<certificate>",
        help="Authenticate with this certificate (name or ID), not with a key",
    )
    parser.add_argument(
        "--peer-ca",
        metavar="<certificate>",
        help="The CA of the far end's certificate (name or ID)",
    )
    parser.add_argument(
        "--ppk-id",
        metavar="<id>",
        help="Require a post-quantum pre-shared key (RFC 8784) of this name",
    )
    parser.add_argument(
        "--ppk-file",
        metavar="<file>",
        help="Read that key from this file, or from standard input for -. "
        "Otherwise one is made and shown",
    )


def certificate_fields(
    cloud: _rest.Client,
    args: argparse.Namespace,
    local_id: str | None,
    address: str | None = None,
) -> api.Resource:
    """Without a local_id, use the subject unless it names our address."""
    if args.certificate is None and args.peer_ca is None:
        return {}
    if args.key_file:
        raise exceptions.CommandError(
            "Give either --key-file or certificates, not both."
        )
    cloud.require(_certificates.EXTENSION)
    fields = {"auth_mode": "certificate"}
    if args.certificate is not None:
        own = _certificates.find(cloud, args.certificate)
        fields["local_certificate_id"] = own["id"]
        if not local_id and address not in own["names"]:
            fields["local_id"] = own["subject"]
    if args.peer_ca is not None:
        fields["peer_ca_id"] = _certificates.find(cloud, args.peer_ca)["id"]
    return fields


def ppk_fields(cloud: _rest.Client, args: argparse.Namespace) -> api.Resource:
    if args.ppk_id is None and args.ppk_file is None:
        return {}
    cloud.require(POST_QUANTUM)
    if args.ppk_file is None:
        key = _key_input.generate(_PPK_BYTES)
    else:
        key = _key_input.read(args.ppk_file, args.verbatim)
    return {"ppk": key, **_options.given(args, ["ppk_id"])}


class Set(connections.OnConnection):
    """Change a connection's certificates, identities or post-quantum key

    With --key-file, it goes back from certificates to a pre-shared key.
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        add_options(parser)
        parser.add_argument(
            "--no-ppk", action="store_true", help="Remove the post-quantum key"
        )
        parser.add_argument(
            "--key-file",
            metavar="<file>",
            help="Authenticate all its tunnels with the key in this file",
        )
        _options.add_verbatim(parser)
        parser.add_argument(
            "--local-id", metavar="<identity>", help="This cloud's identity"
        )
        parser.add_argument(
            "--peer-id",
            metavar="<identity>",
            help="The far end's identity, in all its tunnels",
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        args, cloud = parsed_args, api.Api(self.app, "vpnaas")
        row = cloud.connection(args.connection, fields=())
        fields = _options.given(args, ["local_id"])
        local_id = fields.get("local_id", row["local_id"])
        service = cloud.show(_rest.SERVICES, row["vpnservice_id"])
        address = router.public_address(service, row["peer_address"])
        fields |= certificate_fields(cloud, args, local_id, address)
        fields |= ppk_fields(cloud, args)
        if args.no_ppk:
            if "ppk" in fields:
                raise exceptions.CommandError(
                    "Give either --no-ppk or a post-quantum key, not both."
                )
            fields |= {"ppk": None, "ppk_id": None}
        row = cloud.update(
            api.CONNECTIONS, row["id"], fields | _peer_fields(row, args)
        )
        shown = {name: row[name] for name in _SHOWN if name in row}
        if args.ppk_id is not None and args.ppk_file is None:
            shown["ppk"] = fields["ppk"]
        return list(shown), list(shown.values())


def _peer_fields(row: api.Resource, args: argparse.Namespace) -> api.Resource:
    fields = _options.given(args, ["peer_id"])
    if args.key_file is not None:
        fields["psk"] = _key_input.read(args.key_file, args.verbatim)
    if fields and row.get("tunnels"):
        fields = {"tunnels": [t | fields for t in _tunnels.settings(row)]}
    if args.key_file is not None and row["auth_mode"] != "psk":
        fields |= dict.fromkeys(("local_certificate_id", "peer_ca_id"))
        fields["auth_mode"] = "psk"
    return fields
