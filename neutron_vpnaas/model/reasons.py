"""Why a tunnel is not fully up: the API's codes, and the text of each."""

from collections.abc import Sequence
import enum
import time

from neutron_vpnaas import constants
from neutron_vpnaas import model

_MOST_NAMED = 4
_MIRROR_THE_SUBNETS = (
    "Give the peer {peer_cidrs} as its own and {local_cidrs} as remote, or "
    "give this connection the subnets that the peer has."
)
KINDS_OF_IDENTITY = {
    "address": "address",
    "name": "name",
    "email": "e-mail address",
    "dn": "distinguished name",
    "keyid": "key id",
}


class Cause(enum.Enum):
    """A code, a finding and a remedy. Several causes may share a code."""

    KEY = (
        "AUTHENTICATION_FAILED",
        "The peer has another pre-shared key.",
        "Set the same key at both ends.",
    )
    KEY_OR_IDENTITY = (
        "AUTHENTICATION_FAILED",
        "The peer refused to authenticate us, which means another "
        "pre-shared key or other identities; it does not say which.",
        "Set the same key at both ends, and check that the peer calls "
        "itself {peer_id} and expects {local_id}.",
    )
    IDENTITY = (
        "IDENTITY_MISMATCH",
        "The two ends disagree about their identities.",
        "The peer must call itself {peer_id} (peer_id) and expect "
        "{local_id} (local_id). Behind NAT, a peer often uses its private "
        "address.",
    )
    HUNG_UP = (
        "IDENTITY_MISMATCH",
        "The peer initiated, and gave up when it received our identity.",
        "It must expect {local_id}; or set local_id to what it expects.",
    )
    UNTRUSTED = (
        "CERTIFICATE_UNTRUSTED",
        "The peer has shown no certificate that leads to the connection's CA.",
        "Give it one from that CA, and let it send it with its intermediate "
        "CAs; or set peer_ca_id to the CA that it has.",
    )
    NOT_IN_CERTIFICATE = (
        "IDENTITY_MISMATCH",
        "The peer has shown no certificate that holds its identity.",
        "It must send one that has {peer_id} (peer_id) as its subject or as "
        "an alternative name.",
    )
    CERTIFICATE_REFUSED = (
        "AUTHENTICATION_FAILED",
        "The peer refused to authenticate us, and does not say why.",
        "Check that it trusts the CA of our certificate and has not revoked "
        "it, calls itself {peer_id} and expects {local_id}.",
    )
    OTHER_METHOD = (
        "AUTHENTICATION_FAILED",
        "The peer authenticates by another method, or another kind of key.",
        "Use a pre-shared key at both ends, or certificates at both. With "
        "Libreswan, the peer may have an RSA key only if we have one too.",
    )
    PEER_EXPIRED = (
        "CERTIFICATE_EXPIRED",
        "The peer's certificate, or one of its CAs, has expired or is not "
        "valid yet.",
        "Renew it at the peer. If it is the CA, update the certificate of "
        "peer_ca_id too.",
    )
    OWN_EXPIRED = (
        "CERTIFICATE_EXPIRED",
        "Our own certificate has expired, or is not valid yet.",
        "Update the certificate of local_certificate_id with a renewed one.",
    )
    REVOKED = (
        "CERTIFICATE_REVOKED",
        "The CRL revokes the peer's certificate, or one of its CAs.",
        "Give the peer a new certificate.",
    )
    PPK = (
        "PPK_MISMATCH",
        "The connection requires a post-quantum pre-shared key, and the peer "
        "has none with its ppk_id.",
        "Set the same ppk and ppk_id at both ends.",
    )
    KEY_OR_PPK = (
        "AUTHENTICATION_FAILED",
        "Authentication failed. A wrong post-quantum pre-shared key looks "
        "like any other wrong credential.",
        "Compare ppk and ppk_id at both ends, then the pre-shared key or the "
        "certificates, and check that the peer calls itself {peer_id} and "
        "expects {local_id}.",
    )
    SECRET_LOST = (
        "SECRET_UNAVAILABLE",
        "The cloud cannot decrypt one of the connection's secrets. A tunnel "
        "that is running stays up, but cannot move to another host.",
        "Set the key or the certificate's private key again, or ask the "
        "operator to restore [vpnaas] secret_keys.",
    )
    IKE_PROPOSAL = (
        "IKE_PROPOSAL_MISMATCH",
        "The peer offered another IKE version or other IKE algorithms.",
        "Set it to {ike}.",
    )
    IKE_PROPOSAL_OR_STRANGER = (
        "IKE_PROPOSAL_MISMATCH",
        "The peer refused our IKE proposal, or has no tunnel configured for "
        "our address; it does not say which.",
        "Set it to {ike}, for the address {local}.",
    )
    IPSEC_PROPOSAL = (
        "IPSEC_PROPOSAL_MISMATCH",
        "IKE works, but the two ends have no IPsec proposal in common.",
        "Set the peer's phase 2 to {ipsec}.",
    )
    PFS = (
        "IPSEC_PROPOSAL_MISMATCH",
        "The two ends disagree about PFS: the first IPsec SA of IKEv2 has "
        "none and came up, but it could not be rekeyed.",
        "Set the peer's phase 2 to {ipsec}, or use an IPsec policy with the "
        "peer's pfs, which may be none.",
    )
    SUBNETS = (
        "SUBNET_MISMATCH",
        "IKE works, but the two ends disagree about the subnets.",
        _MIRROR_THE_SUBNETS,
    )
    NARROWED = (
        "SUBNET_MISMATCH",
        "The peer has narrowed the subnets.",
        _MIRROR_THE_SUBNETS,
    )
    ONE_SA = (
        "CONNECTION_CLASH",
        "The peer keeps only one IPsec SA, and closes or refuses any other.",
        "Use one connection, with one wider subnet on each side; or allow "
        "the peer an SA for each pair of subnets.",
    )
    SECOND_IKE_SA = (
        "CONNECTION_CLASH",
        "The peer keeps only one IKE SA with us, and two connections need "
        "one each.",
        "Give both the same key, identities, IKE version and IKE algorithms, "
        "and they will share it.",
    )
    OTHERS_PROPOSAL = (
        "CONNECTION_CLASH",
        "The peer also offers the IKE algorithms of another connection, and "
        "those were chosen before it had named itself.",
        "Give both connections one IKE policy, or let the peer offer only "
        "{ike}.",
    )
    SAME_SUBNETS = (
        "DUPLICATE_SUBNETS",
        "A connection to another peer has the same subnets, and takes the "
        "outgoing packets.",
        "That suits two tunnels to one site, of which this is the spare. "
        "Otherwise, give each peer subnets of its own.",
    )
    SILENCE = (
        "PEER_UNREACHABLE",
        "The peer does not answer: it is off, a firewall is in the way, or "
        "it ignores us.",
        "Check that {peer} is its address, that it has a tunnel for {local}, "
        "and that UDP 500, UDP 4500 and ESP pass both ways.",
    )
    LATE_SILENCE = (
        "PEER_UNREACHABLE",
        "The peer answered at first and then fell silent: UDP 4500 is "
        "blocked, or it drops what a wrong key or identity has produced.",
        "Let UDP 4500 pass between {local} and {peer}, and compare the keys "
        "and identities.",
    )
    NEW_PORT = (
        "PEER_UNREACHABLE",
        "The peer's NAT has given it a new port. Libreswan cannot follow "
        "that, so the tunnel was closed.",
        "Let the peer probe us with DPD and initiate again, and send NAT "
        "keepalives more often.",
    )
    WAITING = (
        "WAITING_FOR_PEER",
        "The connection is response-only, and the peer has not initiated.",
        "Start the tunnel at {peer}, towards {local}, and let UDP 500 and "
        "4500 pass; or set initiator to bi-directional.",
    )
    WAITING_FOR_DYNAMIC = (
        "WAITING_FOR_PEER",
        "The peer has no fixed address, so it must initiate, and has not.",
        "Start the tunnel at the peer, towards {local} and as {peer_id}, and "
        "let UDP 500 and 4500 pass.",
    )
    NOT_ASKED = (
        "WAITING_FOR_PEER",
        "Only the peer initiates, and it has not asked for them.",
        "Add them to its configuration, and start them there.",
    )
    NEGOTIATING = (
        "NEGOTIATING",
        "The tunnel is being negotiated, and no cause of failure is known.",
        "If this lasts, read the connection's diagnostics and the peer's log.",
    )
    PARTIAL = (
        "PARTIALLY_UP",
        "Only a part of the subnets is carried.",
        "These are not, with the peer's side first: {more}.",
    )
    PENDING = (
        "CHANGE_PENDING",
        "A change is pending.",
        "The tunnel keeps its former settings until {more} at the latest.",
    )
    NOT_TAKEN = (
        "CHANGE_PENDING",
        "The peer has not used the new settings yet.",
        "Set them there too, and let it initiate again.",
    )
    OTHER_KEY = (
        "CONNECTION_CLASH",
        "Another connection to this peer has another key, and the daemon "
        "tries this one's only while that tunnel is down.",
        "Give the peer this key and restart its tunnel; or give both "
        "connections one key.",
    )
    UNCHECKED = (
        "PARTIALLY_UP",
        "The tunnel is up, but a fault on the cloud's host keeps it from "
        "checking that all subnets are carried.",
        "Ask the operator to read the VPN agent's log.",
    )
    TUNNEL_DOWN = (
        "TUNNEL_DOWN",
        "Only one of the two tunnels works.",
        "",
    )
    BGP_STARTING = (
        "NEGOTIATING",
        "The tunnel is up, and its BGP session is being set up.",
        "If this lasts, read the connection's routes and the peer's log.",
    )
    BGP_ASN = (
        "BGP_ASN_MISMATCH",
        "The tunnel is up, but the two ends disagree about an AS number.",
        "Correct local_asn or peer_asn in bgp, or the peer's settings.",
    )
    BGP_SILENCE = (
        "BGP_NO_ANSWER",
        "The tunnel is up, but the peer keeps no BGP session in it.",
        "Check the inside addresses at both ends, and that the peer runs "
        "BGP and lets TCP port 179 pass.",
    )
    BGP_PREFIX_LIMIT = (
        "BGP_PREFIX_LIMIT",
        "The peer announces too many prefixes, and the rest are ignored.",
        "Raise max_prefixes in bgp, or let the peer announce summaries.",
    )
    BGP_NO_ROUTES = (
        "BGP_NO_ROUTES",
        "The BGP session is up, but has taught no route.",
        "Let the peer announce its subnets, and add them to the peer "
        "endpoint group.",
    )
    BGP_FAILED = (
        "DAEMON_FAILED",
        "The cloud's host cannot run the BGP daemon, and keeps trying.",
        "Ask the operator to read the VPN agent's log.",
    )
    DISABLED = (
        "ADMIN_DOWN",
        "The connection or its VPN service is disabled.",
        "Set admin_state_up to true on both.",
    )
    UNSUPPORTED = (
        "UNSUPPORTED_CONFIGURATION",
        "This cloud cannot run the connection: {more}.",
        "Change that, or ask the cloud's operator.",
    )
    HOST_FAILED = (
        "DAEMON_FAILED",
        "The cloud's host cannot run the IKE daemon or its network, and "
        "keeps trying.",
        "Ask the operator to read the VPN agent's log.",
    )
    NO_AGENT = (
        "AGENT_DOWN",
        "No working agent hosts the router's VPN, or the router is disabled.",
        "Enable the router, or ask the operator to check its agent.",
    )

    def __init__(self, code: str, finding: str, remedy: str) -> None:
        self.code = code
        self.finding = finding
        self.remedy = remedy

    def explain(
        self,
        connection: model.SiteConnection | None = None,
        more: str = "",
        seen: str = "",
    ) -> model.Reason:
        """`seen` is a sentence with what the daemon saw."""
        facts = _facts(connection) if connection else {}
        first, last = (
            each.format(more=more, **facts)
            for each in (self.finding, self.remedy)
        )
        text = " ".join(filter(None, (first, seen, last)))
        return model.Reason.of(self.code, text)


def partly_up(
    missing: Sequence[model.Pair], why: model.Reason
) -> model.Reason:
    what = Cause.PARTIAL.explain(more=some_pairs(missing))
    return model.Reason.of(what.code, f"{what.detail} {why.detail}")


def pending(
    until: float, why: model.Reason, missing: Sequence[model.Pair]
) -> model.Reason:
    """`until` is when the old SAs end, in Unix time."""
    moment = time.strftime(constants.TIME_FORMAT, time.gmtime(until))
    parts = [Cause.PENDING.explain(more=moment), why]
    if missing:
        parts.append(Cause.PARTIAL.explain(more=some_pairs(missing)))
    text = " ".join(each.detail for each in parts)
    return model.Reason.of(Cause.PENDING.code, text)


def some_pairs(pairs: Sequence[model.Pair]) -> str:
    """Name a few, each with the peer's side first."""
    return some([f"{far} to {near}" for near, far in pairs])


def typed(identity: model.Identity) -> str:
    return f"the {KINDS_OF_IDENTITY[identity.kind]} '{identity.legible}'"


def some(items: list[str]) -> str:
    rest = items[_MOST_NAMED:]
    more = f" and {len(rest)} more" if rest else ""
    return ", ".join(items[:_MOST_NAMED]) + more


def _facts(connection: model.SiteConnection) -> dict[str, object]:
    facts: dict[str, object] = {
        "ike": connection.ike.summary,
        "ipsec": connection.ipsec.summary,
    }
    ends = {"local": connection.tunnel.local, "peer": connection.tunnel.peer}
    for (side, end), cidrs in zip(
        ends.items(), connection.selectors, strict=True
    ):
        facts[side] = end.address
        facts[f"{side}_id"] = typed(end.identity)
        facts[f"{side}_cidrs"] = some([str(cidr) for cidr in cidrs])
    return facts
