"""What the stock commands cannot set in a policy."""

import argparse
from typing import Any

from osc_lib.command import command

from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections

_POLICIES = "vpn/ipsecpolicies"


class DisablePfs(command.ShowOne):
    """Turn PFS off in an IPsec policy, for a peer that has none

    To turn it on again: openstack vpn ipsec policy set --pfs GROUP
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "policy",
            metavar="<ipsec-policy>",
            help="IPsec policy that no connection uses (name or ID)",
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, "vpn-no-pfs")
        id_ = cloud.find(_POLICIES, "IPsec policy", parsed_args.policy)["id"]
        body = {"ipsecpolicy": {"pfs": "none"}}
        reply = cloud.call("PUT", f"{_POLICIES}/{id_}", json=body)
        return ["id", "pfs"], [id_, reply["ipsecpolicy"]["pfs"]]
