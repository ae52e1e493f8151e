"""Finding the connections that have weak settings."""

import argparse
from collections.abc import Iterator
from typing import Any

from osc_lib.command import command

from neutron_vpnaas_client import _projects
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import api

_SHORTEST_KEY = 20
_WEAK_ALGORITHMS = {
    "sha1": "SHA-1",
    "3des": "3DES",
    "group2": "group2 (1024 bits)",
    "group5": "group5 (1536 bits)",
    "group22": "group22 (1024 bits)",
    "group23": "group23 (small subgroup)",
    "group24": "group24 (small subgroup)",
    "group25": "group25 (192-bit curve)",
    "none": "no PFS",
}


class Audit(command.Lister):
    """List the weak settings of connections, by project and connection"""

    def get_parser(self, prog_name: str) -> Any:
        parser = super().get_parser(prog_name)
        _projects.add_filter(parser)
        return parser

    def take_action(self, parsed_args: argparse.Namespace) -> api.Table:
        cloud = api.Api(self.app, "vpnaas")
        query = _projects.as_field(self.app, parsed_args)
        rows = list(cloud.list(api.CONNECTIONS, **query))
        # An admin can give a connection a policy of another project.
        policies = {
            policy["id"]: policy
            for path in (_rest.IKE_POLICIES, _rest.IPSEC_POLICIES)
            for policy in cloud.list(path)
        }
        rows.sort(key=lambda row: (row["project_id"], row["name"], row["id"]))
        if hidden := sum("psk" not in row for row in rows):
            print(
                f"You may not see the keys of {hidden} of these connections, "
                "so those keys were not checked.",
                file=self.app.stderr,
            )
        return ("Project", "ID", "Name", "Setting", "Weakness"), [
            [row["project_id"], row["id"], row["name"], *finding]
            for row in rows
            for finding in _findings(row, policies)
        ]


def _findings(
    row: api.Resource, policies: dict[str, api.Resource]
) -> Iterator[tuple[str, str]]:
    for title, field in (("IKE", "ikepolicy_id"), ("IPsec", "ipsecpolicy_id")):
        policy = policies.get(row[field])
        found = _of_policy(policy) if policy else ["unknown: it is hidden"]
        for weakness in dict.fromkeys(found):
            yield f"{title} policy {row[field]}", weakness
    tunnels = row.get("tunnels") or [row]
    for number, tunnel in enumerate(tunnels, 1):
        if 0 < len(tunnel.get("psk") or "") < _SHORTEST_KEY:
            yield (
                f"Key of tunnel {number}" if len(tunnels) > 1 else "Key",
                f"shorter than {_SHORTEST_KEY} characters",
            )


def _of_policy(policy: api.Resource) -> Iterator[str]:
    if policy.get("ike_version") == "v1":
        yield "IKEv1"
        if policy["phase1_negotiation_mode"] == "aggressive":
            yield "aggressive mode"
    protocol = policy.get("transform_protocol")
    if protocol == "ah":
        yield "AH, which does not encrypt"
    for each in (policy, *(policy.get("additional_proposals") or ())):
        cipher = each["encryption_algorithm"]
        # ESP with such a cipher uses no separate hash.
        is_aead = protocol == "esp" and ("gcm" in cipher or "ccm" in cipher)
        used = cipher, None if is_aead else each["auth_algorithm"], each["pfs"]
        yield from (_WEAK_ALGORITHMS[n] for n in used if n in _WEAK_ALGORITHMS)
