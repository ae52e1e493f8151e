"""strongSwan's words for algorithms and identities, and what it cannot run."""

from neutron_vpnaas import model
from neutron_vpnaas.ike import ipsec_conf
from neutron_vpnaas.ike import limits

GROUPS = {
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


def words(proposal: model.Proposal) -> tuple[str, str, str]:
    """Give the cipher, the hash and the group."""
    return (
        proposal.encryption.replace("-", ""),
        proposal.auth.replace("-", ""),
        GROUPS[proposal.group],
    )


def ike(proposal: model.Proposal) -> str:
    encryption, auth, group = words(proposal)
    prefix = "prf" if model.is_aead(proposal.encryption) else ""
    return f"{encryption}-{prefix}{auth}-{group}"


def ipsec(policy: model.IpsecPolicy) -> str:
    encryption, auth, group = words(policy.proposal)
    if policy.protocol == "ah":
        return f"{auth}-{group}"
    if model.is_aead(policy.proposal.encryption):
        return f"{encryption}-{group}"
    return f"{encryption}-{auth}-{group}"


def refusal(connection: model.Connection, userspace_esp: bool) -> str | None:
    """Say why a connection could be loaded, yet never come up."""
    phase1, policy = connection.ike.proposal, connection.ipsec
    for group in (phase1.group, policy.proposal.group):
        if group not in GROUPS:
            return f"strongSwan has no {group!r}"
    if userspace_esp and (policy.protocol == "ah" or policy.mode != "tunnel"):
        return "[strongswan] esp = userspace offers only ESP in tunnel mode"
    if reason := limits.refusal(connection, lenient=not connection.strict):
        return reason
    if connection.strict and connection.ike.version == 1:
        if "ctr" in phase1.encryption:
            return f"strongSwan's IKEv1 cannot use {phase1.encryption} for IKE"
        if "aescmac" in ipsec(policy):
            return "strongSwan's IKEv1 cannot use aes-cmac for IPsec"
    return None


def identity(of: model.Identity) -> str:
    if of.kind in ("address", "dn"):
        return of.text
    # In hexadecimal, no text can pass for "%any", a DN or a key id.
    prefix = "email" if of.kind == "email" else "fqdn"
    return f"{prefix}:#{of.text.encode().hex()}"


def conf_identity(of: model.Identity) -> str:
    """Spell it for a file, legibly where that is safe."""
    return ipsec_conf.identity(of) or f'"{identity(of)}"'
