"""Libreswan's words for algorithms, and what it cannot run."""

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
    group = strongswan.GROUPS[proposal.group]
    if proposal.group in ("group22", "group23", "group24"):
        group = proposal.group.replace("group", "dh")
    return cipher + "".join(details), proposal.auth.replace("-", "_"), group


def ike(proposal: model.Proposal) -> str:
    return "{}-{};{}".format(*words(proposal))


def ipsec(policy: model.IpsecPolicy) -> str:
    cipher, auth, group = words(policy.proposal)
    if policy.protocol == "ah":
        return f"{auth};{group}"
    if model.is_aead(policy.proposal.encryption):
        return f"{cipher};{group}"
    return f"{cipher}-{auth};{group}"


def refusal(connection: model.Connection) -> str | None:
    """Say why it would never come up, where no build of pluto differs."""
    phase1, phase2 = connection.ike.proposal, connection.ipsec.proposal
    for group in (phase1.group, phase2.group):
        if group in _MISSING_GROUPS or group not in strongswan.GROUPS:
            return f"Libreswan has no {group}"
    if reason := limits.refusal(connection):
        return reason
    for algorithm in (phase1.encryption, phase1.auth):
        if "ccm" in algorithm or "cmac" in algorithm:
            return f"Libreswan cannot use {algorithm} in an IKE policy"
    if connection.ike.version == 1 and phase2.group in _CURVES:
        return f"Libreswan's IKEv1 cannot use {phase2.group} for IPsec"
    return None
