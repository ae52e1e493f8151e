"""The lines of pluto's log that tell how a negotiation goes."""

import re

from neutron_vpnaas.agent.daemons.journal import Line
from neutron_vpnaas.agent.daemons.journal import Rule
from neutron_vpnaas.agent.daemons.journal import Step
from neutron_vpnaas.reasons import Cause

_OF_SA = re.compile(r'[^"]*"([\w/-]+)"[^#"]* #(\d+): (.*)', re.ASCII)
_OF_PACKET = re.compile(r'[^"]*?(packet from .*)')
_RESENT = "retransmission; will wait 4 seconds"

RULES = (
    Rule(r"initiating IKEv\d (\w+ Mode )?connection", Step.WE_CALL),
    Rule(
        r"responding to (Main|Aggressive) Mode|sent IKE_SA_INIT (reply|resp)",
        Step.PEER_CALLS,
    ),
    Rule(r".*?(established IKE SA|(IKE|ISAKMP) SA established)", Step.IKE_UP),
    Rule(r".*?(established Child SA|IPsec SA established)", Step.CHILD_UP),
    Rule(r"(ESP|AH) traffic information", Step.CHILD_CLOSED),
    Rule("received Delete SA payload: self-deleting", Step.PEER_CLOSES),
    Rule(".*?(liveness action|DPD action|DPD: )", Step.PEER_DEAD),
    # The peer refuses us.
    Rule(".*?NO_PROPOSAL_CHOSEN", Cause.IKE_PROPOSAL_OR_STRANGER, False),
    Rule(".*?rejected by peer: AUTHENTICATION_FAILED", Cause.KEY_OR_IDENTITY),
    Rule(".*?rejected Child SA with NO_PROPOSAL_CHOSEN", Cause.IPSEC_PROPOSAL),
    Rule(".*?rejected Child SA with TS_UNACCEPTABLE", Cause.SUBNETS),
    Rule(
        rf"\w*(PARENT_I1|INIT_I|MAIN_I1|AGGR_I1): {_RESENT}",
        Cause.SILENCE,
        False,
    ),
    Rule(rf"\w*_I\d?: {_RESENT}", Cause.LATE_SILENCE, False),
    # We refuse its call, or its answer.
    *(
        Rule(pattern, cause, answering=True)
        for pattern, cause in (
            (
                "no local proposal matches .*?(?P<quote>1:IKE:.*)",
                Cause.IKE_PROPOSAL,
            ),
            ("no acceptable Oakley Transform", Cause.IKE_PROPOSAL),
            (
                r"packet from \[?(?P<peer>[\da-f.:]+?)\]?:\d+: .*"
                "no (suitable )?connection (found|has been authorized)",
                Cause.IKE_PROPOSAL,
            ),
            (".*?computed hash does not match", Cause.KEY),
            (".*?mismatch of preshared secrets", Cause.KEY),
            (".*?Peer ID '(?P<quote>.*?)' mismatched", Cause.IDENTITY),
            (
                "no local proposal matches .*?(?P<quote>1:(ESP|AH):.*)",
                Cause.IPSEC_PROPOSAL,
            ),
            ("no acceptable Proposal in IPsec SA", Cause.IPSEC_PROPOSAL),
            ("cannot respond to IPsec SA request because no", Cause.SUBNETS),
        )
    ),
)


def from_file(text: str) -> Line | None:
    if found := _OF_SA.match(text):
        return Line(found[2], found[1], found[3])
    found = _OF_PACKET.match(text)
    return Line("", "", found[1]) if found else None
