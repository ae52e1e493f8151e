"""The lines of charon's log that tell how a negotiation goes."""

import re

from neutron_vpnaas.agent.daemons import strongswan_sas
from neutron_vpnaas.agent.daemons.journal import Line
from neutron_vpnaas.agent.daemons.journal import Rule
from neutron_vpnaas.agent.daemons.journal import Step
from neutron_vpnaas.reasons import Cause

_FILE_LINE = re.compile(
    r"\S+ \S+ \d+\[(?:IKE|CFG)\] <(?:(\S+)\|)?(\d+)> (.*)", re.ASCII
)
_CHILD = r"CHILD_SA (?P<child>[\w-]+)"
_NO_PROPOSAL = "received NO_PROPOSAL_CHOSEN"
_BAD_ID = "received INVALID_ID_INFORMATION"
# The third comes five seconds after the request.
_RESENT = "(sending )?retransmit 3 of request (with )?message ID"

RULES = (
    Rule(r"initiating (\w+ Mode )?IKE_SA ", Step.WE_CALL),
    Rule(r"(?P<peer>\S+) is initiating an? ", Step.PEER_CALLS),
    Rule("received proposals: (?P<quote>.*)", Step.PEER_OFFERS),
    Rule(
        r"looking for .*peer configs matching .*?\.\.\.[^[]+\[(?P<quote>.*)\]",
        Step.PEER_CLAIMS,
    ),
    Rule(r"IKE_SA \S+ established between", Step.IKE_UP),
    Rule(f"establishing {_CHILD}", Step.WE_ASK),
    Rule(rf"(inbound )?{_CHILD}\S+ established", Step.CHILD_UP),
    Rule(f"closing (expired )?{_CHILD}", Step.CHILD_CLOSED),
    Rule("received DELETE for IKE_SA", Step.PEER_CLOSES),
    Rule("giving up after|DPD check timed out", Step.PEER_DEAD, True),
    # The peer refuses us.
    Rule(_NO_PROPOSAL, Cause.IKE_PROPOSAL_OR_STRANGER, False),
    Rule(_NO_PROPOSAL, Cause.IPSEC_PROPOSAL),
    Rule("requested DH group not acceptable", Cause.IKE_PROPOSAL, False),
    Rule("received AUTHENTICATION_FAILED", Cause.KEY_OR_IDENTITY),
    Rule("ignore malformed INFORMATIONAL", Cause.KEY, False),
    Rule(_BAD_ID, Cause.IDENTITY, False),
    Rule(f"{_BAD_ID}|received TS_UNACCEPTABLE", Cause.SUBNETS),
    Rule(f"{_RESENT} 0(, seq 1)?$", Cause.SILENCE, False),
    Rule(_RESENT, Cause.LATE_SILENCE, False),
    # We refuse its answer.
    Rule("IDir '(?P<quote>.*)' does not match", Cause.IDENTITY),
    Rule("constraint check failed: identity", Cause.IDENTITY),
    Rule("no shared key found for", Cause.IDENTITY),
    Rule("calculated HASH does not match", Cause.KEY),
    Rule("no acceptable traffic selectors found", Cause.SUBNETS),
    # We refuse its call.
    *(
        Rule(pattern, cause, established, answering=True)
        for pattern, cause, established in (
            (
                r"no IKE config found for \S+\.\.\.(?P<peer>[^,]+)",
                Cause.IKE_PROPOSAL,
                None,
            ),
            ("received proposals unacceptable", Cause.IKE_PROPOSAL, None),
            ("no proposal found", Cause.IKE_PROPOSAL, None),
            ("no (matching )?peer config found", Cause.IDENTITY, None),
            (r"found \d+ matching configs?, but", Cause.IKE_PROPOSAL, None),
            (r"tried \d+ shared keys? for .* MAC mismatched", Cause.KEY, None),
            ("ID_PROT request .* processing failed", Cause.KEY, False),
            (
                "no (acceptable|matching) proposal found",
                Cause.IPSEC_PROPOSAL,
                None,
            ),
            (
                "traffic selectors (?P<quote>.*?) +unacceptable",
                Cause.SUBNETS,
                None,
            ),
            (
                "no matching CHILD_SA config found( for (?P<quote>.*))?",
                Cause.SUBNETS,
                None,
            ),
        )
    ),
)


def from_file(text: str) -> Line | None:
    found = _FILE_LINE.match(text)
    return Line(found[2], found[1] or "", found[3]) if found else None


def from_event(event: dict[str, bytes]) -> Line:
    """Read VICI's log event."""
    sa, name, text = (
        event.get(key, b"").decode(errors="replace")
        for key in ("ikesa-uniqueid", "ikesa-name", "msg")
    )
    return Line(sa, "" if name == strongswan_sas.UNNAMED else name, text)
