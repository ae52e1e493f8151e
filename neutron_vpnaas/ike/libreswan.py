"""Libreswan's words for algorithms, and what it cannot run."""

from collections.abc import Sequence

from neutron_vpnaas import model
from neutron_vpnaas.ike import limits
from neutron_vpnaas.ike import strongswan

_MISSING_GROUPS = {f"group{number}" for number in range(25, 31)}
_CURVES = {"group19", "group20", "group21", "group31"}
_TAG_LETTERS = {"8": "a", "12": "b", "16": "c"}


def words(proposal: model.Proposal) -> tuple[str, str, str]:
    """Give the cipher, the hash and the group."""
    cipher, *details = proposal.encryption.split("-")
    if len(details) > 1:
        bits, mode, *tag = details
        cipher += f"_{mode}_{_TAG_LETTERS[tag[0]]}" if tag else f"_{mode}"
        details = [bits]
    group = strongswan.GROUPS[proposal.group] if proposal.has_pfs else "none"
    if proposal.group in ("group22", "group23", "group24"):
        group = proposal.group.replace("group", "dh")
    return cipher + "".join(details), proposal.auth.replace("-", "_"), group


def ike(proposal: model.Proposal) -> str:
    return "{}-{};{}".format(*words(proposal))


def ike_proposals(policy: model.Ike) -> list[str]:
    return [ike(proposal) for proposal in policy.proposals]


def ipsec(policy: model.Ipsec) -> str:
    """Spell all of the policy's proposals as one value of a file."""
    return ",".join(_ipsec(policy.protocol, each) for each in policy.proposals)


def _ipsec(protocol: str, proposal: model.Proposal) -> str:
    cipher, auth, group = words(proposal)
    pfs = f";{group}" if proposal.has_pfs else ""
    if protocol == "ah":
        return auth + pfs
    if model.is_aead(proposal.encryption):
        return cipher + pfs
    return f"{cipher}-{auth}{pfs}"


def refusal(connection: model.SiteConnection) -> str | None:
    """Say why a connection would not come up with any build of pluto."""
    phase1, phase2 = connection.ike.proposals, connection.ipsec.proposals
    for group in (each.group for each in (*phase1, *phase2) if each.has_pfs):
        if group in _MISSING_GROUPS or group not in strongswan.GROUPS:
            return f"Libreswan has no {group}"
    if reason := limits.refusal(connection):
        return reason
    if connection.ike.additional_key_exchange:
        return "Libreswan has no ML-KEM"
    if len({each.group for each in phase2}) > 1:
        return "Libreswan needs the same pfs in all IPsec proposals"
    if (
        connection.ike.version == 1
        and connection.ike.aggressive
        and phase1[1:]
    ):
        return "Libreswan offers only one IKE proposal in aggressive mode"
    for each in phase1:
        for algorithm in (each.encryption, each.auth):
            if "ccm" in algorithm or "cmac" in algorithm:
                return f"Libreswan cannot use {algorithm} in an IKE policy"
    for each in phase2:
        if connection.ike.version == 1 and each.group in _CURVES:
            return f"Libreswan's IKEv1 cannot use {each.group} for IPsec"
    return None


def clashes(connections: Sequence[model.SiteConnection]) -> dict[str, str]:
    """Refuse those that pluto would give an earlier one's settings."""
    if not any(each.ppk or each.certificate for each in connections):
        return {}
    accepted: list[model.SiteConnection] = []
    refused = {}
    for new in connections:
        found = (
            (old, _clash(new, old) or _clash(old, new)) for old in accepted
        )
        if clash := next((each for each in found if each[1]), None):
            refused[new.id] = (
                f"Libreswan cannot tell its callers from those of connection "
                f"{clash[0].id} in time, so both need {clash[1]}"
            )
        else:
            accepted.append(new)
    return refused


def _clash(one: model.SiteConnection, other: model.SiteConnection) -> str:
    """Say what two connections must have in common, and have not."""
    if one.ike.version == 1 or other.ike.version == 1:
        return ""
    if one.tunnels == other.tunnels and one.ppk != other.ppk:
        return "the same ppk"
    # pluto answers with a conn that has certificates if there is one for the
    # caller's address, and changes over once the caller has named itself.
    peer = one.tunnel.peer
    takes_calls = bool(peer.is_dynamic and one.certificate)
    is_alike = peer.address == other.tunnel.peer.address
    if (takes_calls or is_alike) and bool(one.ppk) != bool(other.ppk):
        return "a ppk, or neither"
    if takes_calls and one.ike.proposals != other.ike.proposals:
        return "the same IKE algorithms"
    return ""
