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
        GROUPS[proposal.group] if proposal.has_pfs else "modpnone",
    )


def ike(proposal: model.Proposal) -> str:
    encryption, auth, group = words(proposal)
    prefix = "prf" if model.is_aead(proposal.encryption) else ""
    return f"{encryption}-{prefix}{auth}-{group}"


def ike_proposals(policy: model.Ike) -> list[str]:
    more = _additional(policy.additional_key_exchange)
    return [ike(proposal) + more for proposal in policy.proposals]


def _additional(key_exchange: str | None) -> str:
    # Without ke1_none beside it, the exchange is required.
    return f"-ke1_{key_exchange}" if key_exchange else ""


def ipsec_proposals(policy: model.Ipsec) -> list[str]:
    spelled = []
    for proposal in policy.proposals:
        used = policy.algorithms_in(proposal)
        parts = [algorithm.replace("-", "") for algorithm in used]
        if proposal.has_pfs:
            parts.append(GROUPS[proposal.group])
        more = _additional(policy.additional_key_exchange)
        spelled.append("-".join(parts) + more)
    return spelled


def ipsec(policy: model.Ipsec) -> str:
    """Spell all of the policy's proposals as one value of a file."""
    return ",".join(ipsec_proposals(policy))


def refusal(
    connection: model.SiteConnection, userspace_esp: bool
) -> str | None:
    """Say why a connection could be loaded, yet never come up."""
    phase1, phase2 = connection.ike, connection.ipsec
    for proposal in (*phase1.proposals, *phase2.proposals):
        if proposal.has_pfs and proposal.group not in GROUPS:
            return f"strongSwan has no {proposal.group!r}"
    if userspace_esp and (phase2.protocol == "ah" or phase2.mode != "tunnel"):
        return "[strongswan] esp = userspace offers only ESP in tunnel mode"
    if reason := limits.refusal(connection, lenient=not connection.strict):
        return reason
    if connection.strict and phase1.version == 1:
        for cipher in (each.encryption for each in phase1.proposals):
            if "ctr" in cipher:
                return f"strongSwan's IKEv1 cannot use {cipher} for IKE"
        if "aescmac" in ipsec(phase2):
            return "strongSwan's IKEv1 cannot use aes-cmac for IPsec"
    return None


def identity(of: model.Identity) -> str:
    if of.kind in ("address", "dn"):
        return of.text
    if of.kind == "keyid":
        return f"keyid:#{of.text}"
    # In hexadecimal, no text can pass for "%any", a DN or a key id.
    prefix = "email" if of.kind == "email" else "fqdn"
    return f"{prefix}:#{of.text.encode().hex()}"


def conf_identity(of: model.Identity) -> str:
    """Spell an identity for a file, legibly where that is safe."""
    return ipsec_conf.identity(of) or f'"{identity(of)}"'
