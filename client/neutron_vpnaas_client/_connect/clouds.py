"""The commands that connect to AWS, Azure and Google Cloud.

Each offers one strong proposal that the cloud accepts, and has the cloud's
lifetimes. Its mtu is small enough for the cloud with any cipher.
"""

import argparse
import dataclasses
import ipaddress
from typing import Any

from osc_lib import exceptions

from neutron_vpnaas_client import _files
from neutron_vpnaas_client import _options
from neutron_vpnaas_client._connect import arguments
from neutron_vpnaas_client._connect import aws_file
from neutron_vpnaas_client._connect import commands
from neutron_vpnaas_client._connect.far_end import Defaults
from neutron_vpnaas_client._connect.far_end import FarEnd
from neutron_vpnaas_client._rest import Resource

_IKE = "aes-256,sha384,group20"
_IPSEC = "aes-256-gcm-16,sha384,group20"
_DPD = {"action": "restart", "interval": 10, "timeout": 30}
# None of the three runs BFD over a VPN.
_TUNING = ("max_prefixes", "multipath")
_LINK_LOCAL = ipaddress.ip_network("169.254.0.0/16")
_AZURE_ASNS = (8074, 8075, 12076, 65515, 65517, 65518, 65519, 65520)
_AZURE_LINK_LOCAL = ("169.254.21.", "169.254.22.")


class Aws(commands.ConnectTo):
    """Make a whole connection from the file of an AWS Site-to-Site VPN"""

    defaults = Defaults(
        _IKE,
        _IPSEC,
        ike_lifetime=28800,
        ipsec_lifetime=3600,
        connection={"mtu": 1406, "dpd": _DPD},
        bgp={"max_prefixes": 1000},
    )

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "--file",
            metavar="<file>",
            required=True,
            help="The download for the vendor 'Generic', the "
            "CustomerGatewayConfiguration XML, or the JSON of 'aws ec2 "
            "describe-vpn-connections'; - for standard input",
        )
        parser.add_argument(
            "--only-tunnel",
            type=int,
            choices=(1, 2),
            help="Leave the other out, for a host that can run only one",
        )
        _options.add_bgp(parser, _TUNING)
        return parser

    def far_end(self, args: argparse.Namespace) -> FarEnd:
        what = "an AWS VPN connection"
        text = _files.as_text(_files.read(args.file, what))
        version = ipaddress.ip_network(args.peer_cidr[0]).version
        with_keys = not args.key_file and args.certificate is None
        try:
            far = aws_file.parse(text, version, with_keys)
        except ValueError as error:
            raise _files.unreadable(args.file, what, error) from None
        if number := args.only_tunnel:
            return dataclasses.replace(far, tunnels=[far.tunnels[number - 1]])
        return far


class _FromFlags(commands.ConnectTo):
    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        arguments.add_tunnel(parser, required=True)
        _options.add_bgp(parser, ("local_asn", "peer_asn", *_TUNING))
        return parser


class Azure(_FromFlags):
    """Make a whole connection to an Azure VPN gateway

    With --local-asn it uses BGP. Azure's side needs a custom IPsec/IKE policy:
    AES256, SHA384 and ECP384 for IKE, and GCMAES256 and ECP384 for IPsec.
    """

    defaults = Defaults(
        _IKE,
        _IPSEC,
        ike_lifetime=28800,
        ipsec_lifetime=27000,
        connection={"mtu": 1390, "dpd": _DPD | {"timeout": 45}},
        bgp={"peer_asn": 65515, "hold_time": 180, "max_prefixes": 4000},
        has_one_key=True,
    )

    def far_end(self, args: argparse.Namespace) -> FarEnd:
        tunnels = [arguments.tunnel(each) for each in args.tunnel]
        if args.local_asn in _AZURE_ASNS:
            raise exceptions.CommandError(
                f"Azure keeps the ASN {args.local_asn} for itself. Give "
                "another --local-asn."
            )
        for address in (t.get("peer_inside_address", "") for t in tunnels):
            if address.startswith("169.254.") and not address.startswith(
                _AZURE_LINK_LOCAL
            ):
                raise exceptions.CommandError(
                    f"Azure cannot have the peer-inside-address {address}. "
                    "It takes 169.254.21.0 to 169.254.22.255."
                )
        return FarEnd("routed" if args.local_asn is None else "bgp", tunnels)


class Google(_FromFlags):
    """Make a whole connection to a Google Cloud HA VPN gateway"""

    defaults = Defaults(
        _IKE,
        _IPSEC,
        ike_lifetime=36000,
        ipsec_lifetime=10800,
        connection={"mtu": 1360, "dpd": _DPD},
        bgp={"hold_time": 60, "max_prefixes": 1000},
    )

    def far_end(self, args: argparse.Namespace) -> FarEnd:
        if args.local_asn is None or args.peer_asn is None:
            raise exceptions.CommandError(
                "HA VPN works only with BGP. Give --local-asn and --peer-asn."
            )
        tunnels = [arguments.tunnel(each) for each in args.tunnel]
        for number, tunnel in enumerate(tunnels, 1):
            if not _suits_google(tunnel):
                raise exceptions.CommandError(
                    f"The inside addresses of tunnel {number} must be the "
                    "two hosts of one /30 within 169.254.0.0/16."
                )
        return FarEnd("bgp", tunnels)


def _suits_google(tunnel: Resource) -> bool:
    pair = {tunnel.get(f"{end}_inside_address") for end in ("local", "peer")}
    if None in pair:
        return False
    link = ipaddress.ip_network(f"{tunnel['peer_inside_address']}/30", False)
    return link.version == 6 or (
        link.overlaps(_LINK_LOCAL) and pair == set(map(str, link.hosts()))
    )
