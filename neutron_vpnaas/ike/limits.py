"""What no IKE daemon can run. The server and the agents both refuse it."""

from collections.abc import Collection
from collections.abc import Iterable
import ipaddress
import re

from neutron_vpnaas import constants
from neutron_vpnaas import model

_NOT_IN_IKEV1 = ("gcm", "ccm", "xcbc", "cmac")
ADDITIONAL_KEY_EXCHANGES = ("mlkem512", "mlkem768", "mlkem1024")
# A CRL reaches strongSwan as one VICI value, whose length takes two bytes.
MAX_CRL_BYTES = 65535
# strongSwan reads a PPK's id as an identity, and would take other text for an
# address, a distinguished name or a wildcard.
_PPK_ID = re.compile(r"(?=.*[A-Za-z])\w[\w.@-]{0,127}", re.ASCII)


def ikev1_refusal(encryption: str, auth: str) -> str | None:
    """Say why IKEv1 cannot use these algorithms for phase 1, if so."""
    for algorithm in (encryption, auth):
        if any(word in algorithm for word in _NOT_IN_IKEV1):
            return f"IKEv1 cannot use {algorithm} in its IKE policy"
    return None


def groups_refusal(
    aggressive: bool, ike_groups: Iterable[str], pfs_groups: Iterable[str]
) -> str | None:
    """Say why IKEv1 cannot offer proposals with these groups, if so."""
    if aggressive and len(set(ike_groups)) > 1:
        return "in aggressive mode, all IKE proposals need the same pfs"
    if len(set(pfs_groups)) > 1:
        return "with IKEv1, all IPsec proposals need the same pfs"
    return None


def transport_refusal(
    peer: model.Address, peer_cidrs: Iterable[model.Network]
) -> str | None:
    if peer.is_unspecified:
        return "transport mode needs a peer with a fixed address"
    only = ipaddress.ip_network(peer)
    if set(peer_cidrs) == {only}:
        return None
    return (
        "transport mode protects only the traffic between the two gateways, "
        f"so its one peer CIDR must be {only}; subnets need tunnel mode"
    )


def ppk_id_refusal(ppk_id: str) -> str | None:
    if _PPK_ID.fullmatch(ppk_id):
        return None
    return (
        "ppk_id takes up to 128 letters, digits and the signs _ . @ -, must "
        "begin with a letter or a digit, and must hold a letter"
    )


def key_exchange_refusal(
    is_v1: bool,
    has_ppk: bool,
    ike_exchange: str | None,
    ipsec_exchange: str | None,
    pfs_groups: Collection[str],
) -> str | None:
    """Say why a PPK or an additional key exchange would not take effect."""
    if is_v1 and (has_ppk or ike_exchange or ipsec_exchange):
        what = "a ppk" if has_ppk else "additional_key_exchange"
        return f"{what} needs an IKE policy with ike_version v2"
    if ipsec_exchange and not ike_exchange:
        return (
            "the first IPsec SA takes its keys from the IKE SA, so the IKE "
            "policy needs an additional_key_exchange too"
        )
    if ipsec_exchange and constants.NO_PFS in pfs_groups:
        return "additional_key_exchange needs pfs in all IPsec proposals"
    return None


def post_quantum_refusal(connection: model.SiteConnection) -> str | None:
    """Say why a tunnel could come up without what was asked for, or never."""
    ike, ipsec, ppk = connection.ike, connection.ipsec, connection.ppk
    exchanges = {ike.additional_key_exchange, ipsec.additional_key_exchange}
    if unknown := exchanges - {None, *ADDITIONAL_KEY_EXCHANGES}:
        return f"there is no key exchange {unknown.pop()!r}"
    if reason := key_exchange_refusal(
        ike.version == 1,
        bool(ppk),
        ike.additional_key_exchange,
        ipsec.additional_key_exchange,
        [each.group for each in ipsec.proposals],
    ):
        return reason
    return ppk_id_refusal(ppk.id) if ppk else None


def refusal(
    connection: model.SiteConnection, lenient: bool = False
) -> str | None:
    """Say why no daemon can run a connection.

    A lenient daemon falls back on its own proposals, and on plain ESP.
    """
    peer = connection.tunnel.peer.address
    if connection.ipsec.mode == "transport" and (
        reason := transport_refusal(peer, connection.traffic.peer)
    ):
        return reason
    if reason := post_quantum_refusal(connection):
        return reason
    if lenient:
        return None
    if connection.ipsec.protocol == "ah-esp":
        return "no daemon can combine AH and ESP"
    if connection.ike.version == 1:
        for each in connection.ike.proposals:
            if reason := ikev1_refusal(each.encryption, each.auth):
                return reason
        return groups_refusal(
            connection.ike.aggressive,
            (each.group for each in connection.ike.proposals),
            (each.group for each in connection.ipsec.proposals),
        )
    return None
