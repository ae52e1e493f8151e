"""The arguments of the commands that make a whole connection."""

import argparse
import ipaddress
from typing import Any

from osc_lib import exceptions
from osc_lib.cli import parseractions

from neutron_vpnaas_client import _authentication
from neutron_vpnaas_client import _options
from neutron_vpnaas_client._connect import far_end
from neutron_vpnaas_client._rest import Resource

_INSIDE = ("local-inside-address", "peer-inside-address")


def add_common(parser: Any, defaults: far_end.Defaults) -> None:
    parser.add_argument(
        "name",
        metavar="<name>",
        type=_name,
        help="Name of the connection, and of what is made for it",
    )
    _add_sites(parser)
    _add_algorithms(parser, defaults)
    parser.add_argument(
        "--key-file",
        metavar="<file>",
        action="append",
        default=[],
        help="Read the pre-shared key from this file, or from standard input "
        "for -. Repeat it to give each tunnel its own",
    )
    _options.add_verbatim(parser)
    _authentication.add_options(parser)
    parser.add_argument(
        "--local-id",
        metavar="<identity>",
        help="This cloud's identity, if not its address. Behind NAT, give "
        "the public address",
    )
    parser.add_argument(
        "--wait",
        action="store_true",
        help="After showing the settings, follow it until it is ACTIVE",
    )
    parser.add_argument(
        "--timeout",
        metavar="<seconds>",
        type=float,
        default=600,
        help="Stop waiting after so long, but keep the connection "
        "(default: 600)",
    )


def add_tunnel(parser: Any, required: bool) -> None:
    parser.add_argument(
        "--tunnel",
        metavar="peer=<address>[,local-inside-address=<address>,"
        "peer-inside-address=<address>][,peer-id=<identity>]",
        action=parseractions.MultiKeyValueAction,
        required_keys=["peer"],
        optional_keys=[*_INSIDE, "peer-id"],
        required=required,
        help="A tunnel of a route-based connection. Repeat it for a second",
    )


def tunnel(given: dict[str, str]) -> Resource:
    fields = {"peer_address": given["peer"].strip()}
    if "peer-id" in given:
        fields["peer_id"] = given["peer-id"]
    for name in (name for name in _INSIDE if name in given):
        try:
            fields[name.replace("-", "_")] = _options.address(given[name])
        except ValueError:
            raise exceptions.CommandError(
                f"The {name} '{given[name]}' is not an IP address."
            ) from None
    return fields


def _add_sites(parser: Any) -> None:
    where = parser.add_mutually_exclusive_group(required=True)
    where.add_argument(
        "--router",
        metavar="<router>",
        help="Router (name or ID). It gets a VPN service if it has none",
    )
    where.add_argument(
        "--vpnservice", metavar="<service>", help="VPN service (name or ID)"
    )
    parser.add_argument(
        "--subnet",
        metavar="<subnet>",
        action="append",
        default=[],
        help="A local subnet (name or ID); repeat it for more "
        "(default: all of the router's)",
    )
    parser.add_argument(
        "--peer-cidr",
        metavar="<cidr>",
        action="extend",
        type=_cidrs,
        required=True,
        help="A subnet of the far end; repeat it for more. BGP can teach "
        "only prefixes within these",
    )
    parser.add_argument(
        "--security-group",
        metavar="<group>",
        action="append",
        default=[],
        help="Let the peer CIDRs into this security group (name or ID); "
        "repeat it for more",
    )


def _add_algorithms(parser: Any, defaults: far_end.Defaults) -> None:
    for phase, title, default in (
        ("ike", "IKE", defaults.ike),
        ("ipsec", "IPsec", defaults.ipsec),
    ):
        one = parser.add_mutually_exclusive_group()
        one.add_argument(
            f"--{phase}",
            metavar=_options.PROPOSAL,
            type=_options.proposal,
            default={},
            help=f"Algorithms for {title} (default: {default})",
        )
        one.add_argument(
            f"--{phase}policy",
            metavar="<policy>",
            help=f"Use this {title} policy (name or ID), and make none",
        )
    parser.add_argument(
        "--additional-key-exchange",
        type=_options.key_exchange,
        choices=_options.KEY_EXCHANGES,
        help="Require this post-quantum key exchange too, for IKE and IPsec",
    )


def _name(text: str) -> str:
    if not text.strip():
        raise argparse.ArgumentTypeError("it is empty")
    return text


def _cidrs(text: str) -> list[str]:
    try:
        return [
            str(ipaddress.ip_network(word, strict=False))
            for word in text.replace(",", " ").split() or [text]
        ]
    except ValueError:
        raise argparse.ArgumentTypeError(
            f"'{text}' is not a CIDR, such as 10.2.0.0/24"
        ) from None
