"""The rules that span several fields or objects. Nothing here does I/O."""

from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import dataclasses
import ipaddress
from typing import Any

from neutron_lib.exceptions import vpn as errors

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.extensions.schema import parsers
from neutron_vpnaas.extensions.schema.parsers import Network
from neutron_vpnaas.ike import limits

MAX_SUBNET_PAIRS = 1024
_SMALLEST_MTU = {4: 68, 6: 1280}


@dataclasses.dataclass(frozen=True)
class Group:
    id: str
    type: str
    endpoints: Sequence[str]


@dataclasses.dataclass(frozen=True)
class RouterSubnets:
    router_id: str
    cidrs: Mapping[str, str]

    def network(self, subnet_id: str) -> Network:
        try:
            return parsers.network(self.cidrs[subnet_id.lower()])
        except KeyError:
            raise errors.SubnetIsNotConnectedToRouter(
                subnet_id=subnet_id, router_id=self.router_id
            ) from None


@dataclasses.dataclass(frozen=True)
class Selectors:
    """The two sides of a tunnel. Each has a network, all of one version."""

    local: frozenset[Network]
    peer: frozenset[Network]

    @property
    def ip_version(self) -> int:
        return next(iter(self.local)).version


def check_algorithms(
    policy: Mapping[str, Any], denied: Collection[str]
) -> None:
    for field in constants.ALGORITHM_FIELDS:
        for proposal in _proposals(policy):
            if (value := proposal.get(field)) in denied:
                raise exceptions.VPNAlgorithmDenied(field=field, value=value)


def _proposals(policy: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [policy, *(policy.get("additional_proposals") or ())]


def check_transform(protocol: str) -> None:
    if protocol == "ah-esp":
        raise errors.IpsecValidationFailure(
            resource="IPsec Policy", key="transform_protocol", value=protocol
        )


def check_ike_policy(policy: Mapping[str, Any]) -> None:
    if policy["ike_version"] != "v1":
        return
    for each in _proposals(policy):
        if why := limits.ikev1_refusal(
            each["encryption_algorithm"], each["auth_algorithm"]
        ):
            raise exceptions.VPNCombinationNotSupported(
                why=f"{why}; give the policy ike_version v2"
            )


def check_groups(ike: Mapping[str, Any], ipsec: Mapping[str, Any]) -> None:
    """Check the Diffie-Hellman groups of two policies' proposals."""
    why = limits.groups_refusal(
        ike["phase1_negotiation_mode"] == "aggressive",
        *([each["pfs"] for each in _proposals(one)] for one in (ike, ipsec)),
    )
    if why and ike["ike_version"] == "v1":
        raise exceptions.VPNCombinationNotSupported(why=why)


def check_transport(peer_address: str, selectors: Selectors) -> None:
    peer = ipaddress.ip_address(peer_address)
    if why := limits.transport_refusal(peer, selectors.peer):
        raise exceptions.VPNCombinationNotSupported(why=why)


def group_endpoints(
    name: str, group_type: str, typed: Sequence[str]
) -> list[str]:
    """The endpoints of a new group, as they are to be stored."""
    if not typed:
        raise errors.MissingEndpointForEndpointGroup(group=name)
    readers: dict[str, parsers.Parser] = {
        "cidr": parsers.new_network,
        "subnet": parsers.object_id,
    }
    read = readers.get(group_type, str)
    stored: dict[str, str] = {}
    for text in typed:
        try:
            meaning = read(text)
            kept = meaning if group_type == "subnet" else text
            # The table's key ignores case.
            if kept.casefold() in stored:
                raise ValueError("it is listed twice")
        except ValueError as error:
            raise errors.InvalidEndpointInEndpointGroup(
                endpoint=text, group_type=group_type, why=error
            ) from None
        stored[kept.casefold()] = kept
    return list(stored.values())


def check_style(
    service_has_subnet: bool,
    peer_cidrs: Sequence[object],
    local_group_id: str | None,
    peer_group_id: str | None,
) -> None:
    """A service's own subnet goes with peer_cidrs; otherwise two groups."""
    groups = {"local": local_group_id, "peer": peer_group_id}
    if service_has_subnet:
        if not peer_cidrs:
            raise errors.MissingPeerCidrs()
        wrong = [side for side, group_id in groups.items() if group_id]
        error: type[Exception] = errors.InvalidEndpointGroup
    else:
        if peer_cidrs:
            raise errors.PeerCidrsInvalid()
        wrong = [side for side, group_id in groups.items() if not group_id]
        error = errors.MissingRequiredEndpointGroup
    if wrong:
        suffix = "s" if len(wrong) > 1 else ""
        raise error(**{"which": " and ".join(wrong), "suffix": suffix})


def selectors_of_subnet(
    router: RouterSubnets, subnet_id: str, peer_cidrs: Iterable[str]
) -> Selectors:
    peer = _peer_networks(peer_cidrs)
    if _mixes_versions(peer):
        raise errors.MixedIPVersionsForPeerCidrs()
    return _paired(frozenset({router.network(subnet_id)}), peer)


def selectors_of_groups(
    router: RouterSubnets, local_group: Group, peer_group: Group
) -> Selectors:
    for group, expected in ((local_group, "subnet"), (peer_group, "cidr")):
        if group.type != expected:
            raise errors.WrongEndpointGroupType(
                which=group.id, group_type=group.type, expected=expected
            )
        if not group.endpoints:
            raise errors.MissingEndpointForEndpointGroup(group=group.id)
    local = frozenset(map(router.network, local_group.endpoints))
    peer = _peer_networks(peer_group.endpoints)
    for group, networks in ((local_group, local), (peer_group, peer)):
        if _mixes_versions(networks):
            raise errors.MixedIPVersionsForIPSecEndpoints(group=group.id)
    return _paired(local, peer)


def _peer_networks(cidrs: Iterable[str]) -> frozenset[Network]:
    # Stored rows may be older than today's checks.
    networks = set()
    for cidr in cidrs:
        try:
            networks.add(parsers.network(cidr))
        except ValueError:
            raise errors.IPsecSiteConnectionPeerCidrError(
                peer_cidr=cidr
            ) from None
    return frozenset(networks)


def _mixes_versions(networks: Iterable[Network]) -> bool:
    return len({network.version for network in networks}) > 1


def _paired(local: frozenset[Network], peer: frozenset[Network]) -> Selectors:
    if _mixes_versions(local | peer):
        raise errors.MixedIPVersionsForIPSecConnection()
    if both := local & peer:
        raise exceptions.VPNPeerCidrIsLocal(cidr=min(map(str, both)))
    if len(local) * len(peer) > MAX_SUBNET_PAIRS:
        raise exceptions.VPNTooManySubnetPairs(
            local=len(local), peer=len(peer), limit=MAX_SUBNET_PAIRS
        )
    return Selectors(local, peer)


def check_dpd(interval: int, timeout: int) -> None:
    if timeout <= interval:
        raise errors.IPsecSiteConnectionDpdIntervalValueError(
            attr="dpd_timeout"
        )


def check_mtu(mtu: int, ip_version: int) -> None:
    if mtu < _SMALLEST_MTU[ip_version]:
        raise errors.IPsecSiteConnectionMtuError(mtu=mtu, version=ip_version)
