"""strongSwan's words for the API's algorithms, and what it cannot run."""

from neutron_vpnaas import model

_GROUPS = {
    "group2": "modp1024",
    "group5": "modp1536",
    "group14": "modp2048",
    "group15": "modp3072",
    "group16": "modp4096",
    "group17": "modp6144",
    "group18": "modp8192",
    "group19": "ecp256",
    "group20": "ecp384",
    "group21": "ecp521",
    "group22": "modp1024s160",
    "group23": "modp2048s224",
    "group24": "modp2048s256",
    "group25": "ecp192",
    "group26": "ecp224",
    "group27": "ecp224bp",
    "group28": "ecp256bp",
    "group29": "ecp384bp",
    "group30": "ecp512bp",
    "group31": "curve25519",
}
_AEAD_MODES = ("gcm", "ccm")
_NOT_IN_IKEV1 = (*_AEAD_MODES, "ctr", "xcbc", "cmac")


def ike(proposal: model.Proposal) -> str:
    encryption, auth, group = _words(proposal)
    prefix = "prf" if _is_aead(proposal) else ""
    return f"{encryption}-{prefix}{auth}-{group}"


def esp(proposal: model.Proposal) -> str:
    encryption, auth, group = _words(proposal)
    if _is_aead(proposal):
        return f"{encryption}-{group}"
    return f"{encryption}-{auth}-{group}"


def ah(proposal: model.Proposal) -> str:
    _, auth, group = _words(proposal)
    return f"{auth}-{group}"


def refusal(connection: model.Connection, userspace_esp: bool) -> str | None:
    """Say why a connection could be loaded, yet never come up."""
    phase1, policy = connection.ike.proposal, connection.ipsec
    for group in (phase1.group, policy.proposal.group):
        if group not in _GROUPS:
            return f"strongSwan has no {group!r}"
    if userspace_esp and (policy.protocol == "ah" or policy.mode != "tunnel"):
        return "[strongswan] esp = userspace offers only ESP in tunnel mode"
    if not connection.strict:
        # It falls back on the daemon's defaults, and on plain ESP.
        return None
    if policy.protocol == "ah-esp":
        return "strongSwan cannot combine AH and ESP"
    if connection.ike.version == 1:
        for algorithm in (phase1.encryption, phase1.auth):
            if any(word in algorithm for word in _NOT_IN_IKEV1):
                return f"IKEv1 cannot use {algorithm} in its IKE policy"
        if policy.proposal.auth == "aes-cmac" and (
            policy.protocol == "ah" or not _is_aead(policy.proposal)
        ):
            return "IKEv1 cannot use aes-cmac in its IPsec policy"
    return None


def _words(proposal: model.Proposal) -> tuple[str, str, str]:
    return (
        proposal.encryption.replace("-", ""),
        proposal.auth.replace("-", ""),
        _GROUPS[proposal.group],
    )


def _is_aead(proposal: model.Proposal) -> bool:
    return any(mode in proposal.encryption for mode in _AEAD_MODES)
