"""The rules of route-based connections. Nothing here does I/O."""

from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Iterator
import ipaddress

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db._tunnels import Row
from neutron_vpnaas.db.hosting import StoredConnection
from neutron_vpnaas.model import Address
from neutron_vpnaas.model import Network
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.resources import _tunnel_requests

_RESERVED = {
    ipaddress.ip_network(cidr): what
    for cidr, what in (
        (constants.TRANSIT_CIDR, "the transit network"),
        (constants.TRANSIT_CIDR_V6, "the transit network"),
        ("169.254.169.254/32", "the metadata service"),
        ("fe80::/10", "link-local IPv6"),
        ("0.0.0.0/8", "the reserved addresses"),
        ("::/127", "the reserved addresses"),
        ("::ffff:0:0/96", "the reserved addresses"),
        ("240.0.0.0/4", "the reserved addresses"),
        ("127.0.0.0/8", "the loopback network"),
        ("224.0.0.0/4", "multicast"),
        ("ff00::/8", "multicast"),
    )
}


def check_policy(ipsec: Row) -> None:
    for field, value in (
        ("transform_protocol", "esp"),
        ("encapsulation_mode", "tunnel"),
    ):
        if ipsec[field] != value:
            raise exceptions.VPNCombinationNotSupported(
                why="a route-based connection needs an IPsec policy with "
                f"{field} {value}"
            )


def check_tunnels(
    values: Row,
    version: int,
    subnets: Iterable[Network],
    addresses: Collection[Address],
) -> None:
    """Refuse equal tunnels, and inside addresses that cannot be used.

    `version` is the IP version of the connection's subnets. `subnets` and
    `addresses` are the router's.
    """
    tunnels = _tunnels.of(values)
    if len(set(map(_tunnel_requests.peer_of, tunnels))) < len(tunnels):
        raise _invalid(
            "tunnels", "both have the same peer_address and peer_id"
        )
    taken = (
        _RESERVED
        | dict.fromkeys(subnets, "a subnet of the router")
        | {ipaddress.ip_network(a): "the router" for a in addresses}
        | {
            ipaddress.ip_network(each["peer_address"]): "the peer's gateway"
            for each in tunnels
        }
    )
    for tunnel in tunnels:
        absent = [name for name in _tunnels.INSIDE if not tunnel[name]]
        if absent and values["route_mode"] == constants.BGP:
            raise _invalid(absent[0], "BGP needs it in each of tunnels")
        if len(absent) == 1:
            raise _invalid(absent[0], "a tunnel needs both or neither")
    seen: dict[Address, str] = {}
    for field, address in _inside(values):
        if address.version != version:
            raise _invalid(
                field, f"{address} is not IPv{version}, as the subnets are"
            )
        for network, what in taken.items():
            if address in network:
                raise _invalid(field, f"{address} belongs to {what}")
        # Azure has one address of ours for both tunnels.
        if address in seen and "peer_inside_address" in (field, seen[address]):
            raise _invalid(field, f"{address} is already a {seen[address]}")
        seen[address] = field


def check_pair(own: StoredConnection, other: StoredConnection) -> None:
    """Refuse what two connections of a router cannot share."""
    modes = [_tunnels.is_route_based(c.connection) for c in (own, other)]
    if not any(modes):
        return
    whose = f"connection {other.connection['id']} of the same router"
    theirs = {address for _, address in _inside(other.connection)}
    for field, address in _inside(own.connection):
        if address in theirs:
            raise _invalid(field, f"{address} is in use in {whose}")
    if not all(modes) and (cidr := _overlap(own, other)):
        is_inline = own.service.get("subnet_id")
        raise _invalid(
            "peer_cidrs" if is_inline else "peer_ep_group_id",
            f"{cidr} overlaps a peer CIDR of {whose}, and a route-based "
            "connection cannot share one with a policy-based connection",
        )
    if _ends(own) & _ends(other):
        raise _invalid(
            "peer_address",
            f"{whose} has a tunnel with the same peer and identities, and a "
            "route-based tunnel cannot share them",
        )


def claims(stored: StoredConnection) -> object:
    """Give all that check_pair compares."""
    return list(_inside(stored.connection)), stored.peer_cidrs, _ends(stored)


def _inside(row: Row) -> Iterator[tuple[str, Address]]:
    for tunnel in _tunnels.of(row):
        for field in _tunnels.INSIDE:
            if tunnel[field]:
                yield field, ipaddress.ip_address(tunnel[field])


def _overlap(own: StoredConnection, other: StoredConnection) -> Network | None:
    theirs = replies.readable_networks(other.peer_cidrs)
    for cidr in sorted(replies.readable_networks(own.peer_cidrs), key=str):
        if any(cidr.overlaps(each) for each in theirs):
            return cidr
    return None


def _ends(stored: StoredConnection) -> set[object]:
    """Give each tunnel's local identity, with its peer's address and id."""
    local_id = stored.connection["local_id"]
    if local_id in (stored.service[f"external_v{v}_ip"] for v in (4, 6)):
        local_id = ""
    return {
        (_tunnel_requests.meaning(local_id), _tunnel_requests.peer_of(each))
        for each in _tunnels.of(stored.connection)
    }


def _invalid(field: str, why: str) -> exceptions.VPNInvalidField:
    return exceptions.VPNInvalidField(field=field, why=why)
