"""The lines of pluto's log that tell how a negotiation goes."""

import functools
import re

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons.ike_events import Line
from neutron_vpnaas.agent.daemons.ike_events import Rule
from neutron_vpnaas.agent.daemons.ike_events import Stage
from neutron_vpnaas.agent.daemons.ike_events import Step
from neutron_vpnaas.model.reasons import Cause

_OF_SA = re.compile(r'[^"]*"([\w/-]+)"[^#"]* #(\d+): (.*)', re.ASCII)
_OF_PACKET = re.compile(r'[^"]*?(packet from .*)')
_AMOUNT = r"(\d+)([KMGTPE]?)i?B"
_ENDED = re.compile(
    rf'[^"]*"[\w/-]+"[^#"]* #(\d+): \w+ traffic information: '
    f"in={_AMOUNT} out={_AMOUNT}"
)
_RESENT = "retransmission; will wait 4 seconds"
_NOTIFIED = "ignoring (secured )?informational payload"
_CHILD_REFUSED = ".*?(rejected Child SA with|CREATE_CHILD_SA .*?) "
_UNMATCHED = "no local proposal matches .*?"
_answering = functools.partial(Rule, answering=True)
_of_child = functools.partial(Rule, of_child=True)

RULES = (
    Rule(r"initiating IKEv\d (\w+ Mode )?connection", Step.WE_INITIATE),
    Rule(
        r"responding to (Main|Aggr)|sent IKE_SA_INIT re[ps]",
        Step.PEER_INITIATES,
        Stage.LATER,
    ),
    Rule(".*?(established IKE SA;|(IKE|ISAKMP) SA established)", Step.IKE_UP),
    _of_child(
        ".*?((initiator|responder) established Child SA|IPsec SA established)",
        Step.CHILD_UP,
    ),
    Rule(
        r"the peer proposed: (?P<quote>(?P<near>[\da-f.:]+/\d+)"
        r"\S*? ?\S*?[ =>](?P<far>[\da-f.:]+/\d+).*)",
        Step.PEER_ASKS,
    ),
    Rule(
        r".*?[Pp]eer ID is \w+: '(?P<quote>(?P<claimed>.*))'", Step.PEER_CLAIMS
    ),
    _of_child("(ESP|AH) traffic information", Step.CHILD_CLOSED),
    Rule(
        f"{_NOTIFIED} INVALID_ID|malformed payload|received Delete SA",
        Cause.HUNG_UP,
        Stage.GREETED,
    ),
    Rule("deleting (state|IKE SA) ", Cause.HUNG_UP, Stage.JUST_SERVED),
    Rule("received Delete SA payload: self-deleting", Step.PEER_CLOSES),
    Rule(".*?(liveness action|DPD action|DPD: )", Step.PEER_DEAD),
    Rule("NAT: .*ignoring peer endpoint change", Cause.NEW_PORT),
    # We refuse its certificate or its PPK, whichever end has initiated.
    Rule(".*?Certificate has been revoked", Cause.REVOKED),
    Rule(".*?[Cc]ertificate has expired", Cause.PEER_EXPIRED),
    Rule(".*?IPsec certificate .* invalid|X509: .* rejected", Cause.UNTRUSTED),
    Rule(".*?subjectAltName extension does not", Cause.NOT_IN_CERTIFICATE),
    Rule("authentication failed: no certificate matched", Cause.UNTRUSTED),
    Rule(".*?peer authentication requires policy", Cause.OTHER_METHOD),
    Rule(".*?(ppk=insist|requires a valid PPK|insists on PPK)", Cause.PPK),
    # We refuse its request, or its answer.
    _answering(f"{_UNMATCHED}(?P<quote>1:IKE[:=].*)", Cause.IKE_PROPOSAL),
    _answering("no acceptable Oakley Transform", Cause.IKE_PROPOSAL),
    _answering(
        r"packet from \[?(?P<peer>[\da-f.:]+?)\]?:\d+: .*"
        "no (suitable )?connection (found|has been authorized)",
        Cause.IKE_PROPOSAL,
    ),
    _answering(".*?computed hash does not match", Cause.KEY),
    _answering(".*?mismatch of preshared", Cause.KEY, Stage.EARLY),
    _answering(".*?Peer ID '(?P<claimed>.*?)' mismatched", Cause.IDENTITY),
    # A wrong key would have been named before this.
    _answering(
        "responding to IKE_AUTH .* AUTHENTICATION_FAILED",
        Cause.IDENTITY,
        Stage.EARLY,
    ),
    _answering(
        f"{_UNMATCHED}(?P<quote>1:(ESP|AH)[:=].*)", Cause.IPSEC_PROPOSAL
    ),
    _answering("no acceptable Proposal in IPsec SA", Cause.IPSEC_PROPOSAL),
    _answering("we require PFS but", Cause.IPSEC_PROPOSAL),
    _of_child(
        "cannot (install|route) .* in use (for|by) ", Cause.SAME_SUBNETS
    ),
    _answering("cannot respond to IPsec SA request because no", Cause.SUBNETS),
    _answering("[Nn]o IKEv2 connection .* Traffic Selectors", Cause.SUBNETS),
    # Release 5.4 words the line above differently, but still sends this.
    _answering("responding to .* TS_UNACCEPTABLE", Cause.SUBNETS),
    _of_child("CHILD SA failed: TS_UNACCEPTABLE", Cause.NARROWED),
    # The peer refuses us.
    Rule(".*?NO_PROPOSAL_CHOSEN", Cause.IKE_PROPOSAL_OR_STRANGER, Stage.EARLY),
    Rule("malformed payload", Cause.KEY_OR_IDENTITY, Stage.EARLY),
    Rule(".*?rejected by peer: AUTHENTICATION_FAILED", Cause.KEY_OR_IDENTITY),
    _of_child(f"{_CHILD_REFUSED}NO_PROPOSAL", Cause.IPSEC_PROPOSAL),
    _of_child(f"{_CHILD_REFUSED}TS_UNACCEPTABLE", Cause.SUBNETS),
    _of_child(f"{_CHILD_REFUSED}NO_ADDITIONAL_SAS", Cause.ONE_SA),
    Rule(f"{_NOTIFIED} NO_PROPOSAL", Cause.IPSEC_PROPOSAL),
    Rule(f"{_NOTIFIED} INVALID_ID", Cause.IDENTITY, Stage.EARLY),
    Rule(f"{_NOTIFIED} INVALID_ID", Cause.SUBNETS),
    Rule(rf"\w*(_I1|INIT_I): {_RESENT}", Cause.SILENCE, Stage.EARLY),
    Rule(rf"\w*_I\d?: {_RESENT}", Cause.LATE_SILENCE, Stage.EARLY),
    Rule(
        r"\w+: retransmission; will wait 2 s",
        Step.UNANSWERED,
        Stage.ESTABLISHED,
    ),
    # From release 5.4 on, an IKEv2 resend names no state.
    Rule(
        r"retransmitting.*IKE_AUTH.* 4 second", Cause.LATE_SILENCE, Stage.EARLY
    ),
    Rule(r"retransmitting.* 4 second", Cause.SILENCE, Stage.EARLY),
)


def from_file(text: str) -> Line | None:
    if found := _OF_SA.match(text):
        # A child has a number of its own, but names its parent's.
        parent = re.search(r"Child SA using #(\d+)", found[3])
        return Line(parent[1] if parent else found[2], found[1], found[3])
    found = _OF_PACKET.match(text)
    return Line("", "", found[1]) if found else None


def last_count(text: str) -> _backend.Count | None:
    """The line has no packets, and its bytes are rounded down."""
    if not (found := _ENDED.match(text)):
        return None
    received, sent = (
        int(found[n]) << 10 * " KMGTPE".index(found[n + 1] or " ")
        for n in (2, 4)
    )
    return _backend.Count(found[1], "", model.Traffic(received, sent, 0, 0))
