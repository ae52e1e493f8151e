"""Turning the arguments into a plan, which changes nothing yet."""

import argparse
import ipaddress

from osc_lib import exceptions

from neutron_vpnaas_client import _authentication
from neutron_vpnaas_client import _key_input
from neutron_vpnaas_client import _options
from neutron_vpnaas_client import _rest
from neutron_vpnaas_client import _tunnels
from neutron_vpnaas_client._connect import router
from neutron_vpnaas_client._connect.far_end import Defaults
from neutron_vpnaas_client._connect.far_end import FarEnd
from neutron_vpnaas_client._connect.plan import Plan
from neutron_vpnaas_client._rest import Resource

# The widest private range is fc00::/7.
_WIDEST_RULE = 7


def plan(
    cloud: _rest.Client,
    args: argparse.Namespace,
    far: FarEnd,
    defaults: Defaults,
) -> Plan:
    if far.route_mode != "static":
        cloud.require(_tunnels.EXTENSION)
    tunnels = [dict(tunnel) for tunnel in far.tunnels]
    chosen = set() if args.subnet else {"subnets"}
    security = _security(cloud, args)
    if "auth_mode" not in security and _add_keys(
        tunnels, args, defaults.has_one_key
    ):
        chosen.add("psk")
    if args.ppk_file is None:
        chosen.add("ppk")
    its_router, service = router.with_service(cloud, args)
    peer_cidrs = list(dict.fromkeys(args.peer_cidr))
    ike, ipsec = _policies(cloud, args, defaults)
    return Plan(
        args.name,
        its_router,
        service,
        router.subnet_ids(cloud, its_router, args.subnet, peer_cidrs[0]),
        peer_cidrs,
        ike,
        ipsec,
        defaults.connection
        | _routing(far, tunnels, args, defaults)
        | security,
        _security_group_ids(cloud, args, its_router["project_id"]),
        frozenset(chosen),
    )


def _security_group_ids(
    cloud: _rest.Client, args: argparse.Namespace, project_id: str
) -> list[str]:
    for cidr in args.peer_cidr if args.security_group else ():
        if ipaddress.ip_network(cidr).prefixlen < _WIDEST_RULE:
            raise exceptions.CommandError(
                f"A security group rule for {cidr} would let the internet in "
                "through floating IPs too. Leave --security-group out, and "
                "add rules for the far end's real subnets."
            )
    return [
        cloud.find(
            "security-groups", "security group", name, project_id=project_id
        )["id"]
        for name in args.security_group
    ]


def _security(cloud: _rest.Client, args: argparse.Namespace) -> Resource:
    if (args.certificate is None) != (args.peer_ca is None):
        raise exceptions.CommandError("Give both --certificate and --peer-ca.")
    return (
        _options.given(args, ["local_id"])
        | _authentication.certificate_fields(cloud, args, args.local_id)
        | _authentication.ppk_fields(cloud, args)
    )


def _add_keys(
    tunnels: list[Resource], args: argparse.Namespace, has_one_key: bool
) -> bool:
    """Give each tunnel its key, and say whether they were generated."""
    is_generated = not args.key_file and "psk" not in tunnels[0]
    keys = [_key_input.read(name, args.verbatim) for name in args.key_file]
    if is_generated:
        count = len(set(map(_tunnels.identity, tunnels)))
        count = 1 if has_one_key else count
        keys = [_key_input.generate() for _ in range(count)]
    if len(keys) > len(tunnels):
        raise exceptions.CommandError("There are more key files than tunnels.")
    for index, tunnel in enumerate(tunnels if keys else ()):
        tunnel["psk"] = keys[index % len(keys)]
    return is_generated


def _policies(
    cloud: _rest.Client, args: argparse.Namespace, defaults: Defaults
) -> tuple[Resource, Resource]:
    if both := _options.given(args, ["additional_key_exchange"]):
        cloud.require(_authentication.POST_QUANTUM)
        if _options.given(args, ["ikepolicy", "ipsecpolicy"]):
            raise exceptions.CommandError(
                "--additional-key-exchange is for new policies. For others, "
                "see: openstack help vpn ike policy key exchange"
            )
    ike = defaults.ike_policy | args.ike | both
    ipsec = defaults.ipsec_policy | args.ipsec | both
    if args.ikepolicy is not None:
        ike = cloud.find(_rest.IKE_POLICIES, "IKE policy", args.ikepolicy)
    if args.ipsecpolicy is not None:
        ipsec = cloud.find(
            _rest.IPSEC_POLICIES, "IPsec policy", args.ipsecpolicy
        )
    return ike, ipsec


def _routing(
    far: FarEnd,
    tunnels: list[Resource],
    args: argparse.Namespace,
    defaults: Defaults,
) -> Resource:
    bgp = _options.given(args, _options.BGP_FIELDS)
    if bgp and far.route_mode != "bgp":
        option = next(iter(bgp)).replace("_", "-")
        raise exceptions.CommandError(
            f"--{option} is for BGP, which this connection does not use."
        )
    if far.route_mode == "static":
        (tunnel,) = tunnels
        return {"peer_id": tunnel["peer_address"]} | tunnel
    fields: Resource = {"route_mode": far.route_mode, "tunnels": tunnels}
    if far.route_mode == "bgp":
        fields["bgp"] = defaults.bgp | far.bgp | bgp
    return fields
