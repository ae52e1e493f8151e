"""What the stock commands cannot set in a policy."""

import argparse
from typing import Any

from osc_lib import exceptions
from osc_lib.command import command

from neutron_vpnaas_client import _authentication
from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import api
from neutron_vpnaas_client import connections

# Each policy's path and title, by its name in bodies.
_KINDS = {
    "ikepolicy": (_rest.IKE_POLICIES, "IKE policy"),
    "ipsecpolicy": (_rest.IPSEC_POLICIES, "IPsec policy"),
}
_KEY_EXCHANGE = "additional_key_exchange"
_PARTS = {
    "encryption_algorithm": "Encryption",
    "auth_algorithm": "Authentication",
    "pfs": "PFS",
}


class DisablePfs(command.ShowOne):
    """Turn PFS off in an IPsec policy, for a peer that has none

    To turn it on again: openstack vpn ipsec policy set --pfs GROUP
    """

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument(
            "policy",
            metavar="<ipsec-policy>",
            help="IPsec policy (name or ID)",
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, "vpn-no-pfs")
        path, title = _KINDS["ipsecpolicy"]
        id_ = cloud.find(path, title, parsed_args.policy)["id"]
        policy = cloud.update(path, id_, {"pfs": "none"})
        return ["id", "pfs"], [id_, policy["pfs"]]


class _Proposals(command.Lister):
    kind = ""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("policy", metavar="<policy>", help="Name or ID")
        change = parser.add_mutually_exclusive_group()
        change.add_argument(
            "--additional",
            metavar=_options.PROPOSAL,
            action="append",
            type=_options.proposal,
            help="Replace those after the policy's own. Repeat it for each, "
            "as in: --additional aes-128,sha256,group14",
        )
        change.add_argument(
            "--no-additional",
            dest="additional",
            action="store_const",
            const=[],
            help="Keep only the policy's own",
        )
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, "vpn-additional-proposals")
        path, title = _KINDS[self.kind]
        policy = cloud.find(path, title, parsed_args.policy, fields=())
        if parsed_args.additional is not None:
            fields = {"additional_proposals": parsed_args.additional}
            policy = cloud.update(path, policy["id"], fields)
        proposals = policy, *policy["additional_proposals"]
        rows = [[each[name] for name in _PARTS] for each in proposals]
        return list(_PARTS.values()), rows


class IkeProposals(_Proposals):
    """List or set the algorithms that an IKE policy offers"""

    kind = "ikepolicy"


class IpsecProposals(_Proposals):
    """List or set the algorithms that an IPsec policy offers"""

    kind = "ipsecpolicy"


class _KeyExchange(command.ShowOne):
    kind = ""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        parser.add_argument("policy", metavar="<policy>", help="Name or ID")
        parser.add_argument(
            "--additional",
            type=_options.key_exchange,
            choices=(*_options.KEY_EXCHANGES, "none"),
            help="Require this key exchange besides the policy's pfs",
        )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, _authentication.POST_QUANTUM)
        path, title = _KINDS[self.kind]
        policy = cloud.find(path, title, parsed_args.policy, fields=())
        if value := parsed_args.additional:
            fields = {_KEY_EXCHANGE: None if value == "none" else value}
            policy = cloud.update(path, policy["id"], fields)
        names = ["id", "pfs", _KEY_EXCHANGE]
        return names, [policy[name] for name in names]


class IkeKeyExchange(_KeyExchange):
    """Show or set the post-quantum key exchange (ML-KEM) of an IKE policy"""

    kind = "ikepolicy"


class IpsecKeyExchange(_KeyExchange):
    """Show or set the post-quantum key exchange (ML-KEM) of an IPsec policy"""

    kind = "ipsecpolicy"


class ChangePolicy(connections.OnConnection):
    """Give an IPsec site connection another IKE or IPsec policy"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        for kind, (_, title) in _KINDS.items():
            parser.add_argument(
                f"--{kind}", metavar="<policy>", help=f"{title} (name or ID)"
            )
        return parser

    def take_action(
        self, parsed_args: argparse.Namespace
    ) -> connections.Shown:
        cloud = api.Api(self.app, "vpn-live-edits")
        id_ = cloud.connection(parsed_args.connection)["id"]
        fields = {
            f"{kind}_id": cloud.find(path, title, name)["id"]
            for kind, (path, title) in _KINDS.items()
            if (name := getattr(parsed_args, kind)) is not None
        }
        if not fields:
            raise exceptions.CommandError("Give --ikepolicy or --ipsecpolicy.")
        cloud.update(api.CONNECTIONS, id_, fields)
        return ["id", *fields], [id_, *fields.values()]
