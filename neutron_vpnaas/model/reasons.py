"""Why a tunnel is not fully up: the API's codes, and the text of each."""

import enum

from neutron_vpnaas import model

_MOST_NAMED = 4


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
    SUBNETS = (
        "SUBNET_MISMATCH",
        "IKE works, but the two ends disagree about the subnets.",
        "The peer must have {peer_cidrs} as its own and {local_cidrs} as "
        "remote.",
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
    WAITING = (
        "WAITING_FOR_PEER",
        "The connection is response-only, and the peer has not initiated.",
        "Start the tunnel at {peer}, towards {local}, and let UDP 500 and "
        "4500 pass; or set initiator to bi-directional.",
    )
    NEGOTIATING = (
        "NEGOTIATING",
        "The tunnel is being negotiated, and no cause of failure is known.",
        "If this lasts, read the connection's diagnostics and the peer's log.",
    )
    PARTIAL = (
        "PARTIALLY_UP",
        "Only some pairs of subnets are up.",
        "Add these to the peer's configuration, local first: {more}.",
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
        self, connection: model.SiteConnection | None = None, more: str = ""
    ) -> model.Reason:
        facts = _facts(connection) if connection else {}
        text = f"{self.finding} {self.remedy}".format(more=more, **facts)
        return model.Reason.of(self.code, text)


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
        facts[f"{side}_id"] = f"'{end.identity.text}'"
        facts[f"{side}_cidrs"] = some([str(cidr) for cidr in cidrs])
    return facts
