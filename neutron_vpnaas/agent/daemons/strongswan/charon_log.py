"""The lines of charon's log that tell how a negotiation goes."""

import functools
import re

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons.ike_events import Line
from neutron_vpnaas.agent.daemons.ike_events import Rule
from neutron_vpnaas.agent.daemons.ike_events import Stage
from neutron_vpnaas.agent.daemons.ike_events import Step
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.model.reasons import Cause

_FILE_LINE = re.compile(
    r"\S+ \S+ \d+\[(?:IKE|CFG)\] <(?:(\S+)\|)?(\d+)> (.*)", re.ASCII
)
_ENDED = re.compile(
    r"closing (?:expired )?CHILD_SA \S+\{(\d+)\} with SPIs "
    r"(\w+)_i \((\d+) bytes\) \w+_o \((\d+) bytes\)"
)
_CHILD = r"CHILD_SA (?P<child>[\w-]+)"
_NO_PROPOSAL = "received NO_PROPOSAL_CHOSEN"
_BAD_ID = "received INVALID_ID_INFORMATION"
# The third retransmission comes five seconds after the request.
_RESENT = "(sending )?retransmit 3 of request (with )?message ID"
_DELETE = "received DELETE for IKE_SA"
# A refusal is unreadable with another key, or if Libreswan 4 sends it.
_UNREADABLE = "ignore malformed INFORMATIONAL"
_answering = functools.partial(Rule, answering=True)

RULES = (
    Rule(r"initiating (\w+ Mode )?IKE_SA ", Step.WE_INITIATE),
    Rule(r"(?P<peer>\S+) is initiating ", Step.PEER_INITIATES),
    Rule("received proposals: (?P<quote>.*)", Step.PEER_OFFERS),
    Rule(
        r"looking for .*peer configs matching [^[]+?(\[(?P<called>.*?)\])?"
        r"\.\.\.[^[]+\[(?P<quote>(?P<claimed>.*))\]",
        Step.PEER_CLAIMS,
    ),
    Rule(r"IKE_SA \S+ established between", Step.IKE_UP),
    Rule("schedule delete of duplicate IKE_SA", Step.IKE_REPLACED),
    Rule(f"establishing {_CHILD}", Step.WE_ASK),
    Rule(rf"(inbound )?{_CHILD}\S+ established", Step.CHILD_UP),
    Rule(f"closing (expired )?{_CHILD}", Step.CHILD_CLOSED),
    Rule(f"{_DELETE}|{_BAD_ID}", Cause.HUNG_UP, Stage.GREETED),
    Rule("received AUTHENTICATION_FAILED", Cause.HUNG_UP, Stage.ESTABLISHED),
    Rule(_DELETE, Step.PEER_CLOSES),
    Rule("giving up after|DPD check timed", Step.PEER_DEAD, Stage.ESTABLISHED),
    # The peer refuses us.
    Rule(_NO_PROPOSAL, Cause.IKE_PROPOSAL_OR_STRANGER, Stage.EARLY),
    Rule(_NO_PROPOSAL, Cause.IPSEC_PROPOSAL),
    Rule("requested DH group not acceptable", Cause.IKE_PROPOSAL, Stage.EARLY),
    Rule("received AUTHENTICATION_FAILED", Cause.KEY_OR_IDENTITY),
    Rule(_UNREADABLE, Cause.KEY_OR_IDENTITY, Stage.EARLY),
    Rule(_UNREADABLE, Cause.HUNG_UP, Stage.GREETED),
    Rule(_BAD_ID, Cause.IDENTITY, Stage.EARLY),
    Rule(f"{_BAD_ID}|received TS_UNACCEPTABLE", Cause.SUBNETS),
    Rule("received NO_ADDITIONAL_SAS", Cause.ONE_SA),
    Rule(f"{_RESENT} 0(, seq 1)?$", Cause.SILENCE, Stage.EARLY),
    Rule(_RESENT, Cause.LATE_SILENCE, Stage.EARLY),
    # We refuse its certificate or its PPK, whichever end has initiated.
    Rule("certificate was revoked", Cause.REVOKED),
    Rule(r"\w+ certificate invalid \(valid from", Cause.PEER_EXPIRED),
    Rule("no issuer certificate found for", Cause.UNTRUSTED),
    Rule(
        "constraint check failed: peer not authenticated by CA",
        Cause.UNTRUSTED,
    ),
    Rule(r"no trusted \w+ public key found", Cause.NOT_IN_CERTIFICATE),
    Rule("PPK required but|PPK with .* expected|no PPK for", Cause.PPK),
    Rule("signature validation failed", Cause.KEY),
    # We refuse its answer.
    Rule("IDir '(?P<claimed>.*?)' does not match", Cause.IDENTITY),
    Rule("constraint check failed: identity", Cause.IDENTITY),
    Rule("no shared key found for '.*?' - '(?P<claimed>.*)'$", Cause.IDENTITY),
    Rule("no shared key found for", Cause.IDENTITY),
    Rule("calculated HASH does not match", Cause.KEY),
    Rule("no acceptable traffic selectors found", Cause.SUBNETS),
    # We refuse its request.
    _answering(r"no IKE config .*\.\.\.(?P<peer>[^,]+)", Cause.IKE_PROPOSAL),
    _answering("received proposals unacceptable", Cause.IKE_PROPOSAL),
    _answering("no proposal found", Cause.IKE_PROPOSAL),
    _answering(r"found \d+ matching configs?, but", Cause.IKE_PROPOSAL),
    _answering("no (matching )?peer config found", Cause.IDENTITY),
    _answering(r"tried \d+ shared keys? for .* MAC mismatched", Cause.KEY),
    _answering("ID_PROT request .* processing failed", Cause.KEY, Stage.EARLY),
    _answering(
        "no (acceptable|matching) proposal found", Cause.IPSEC_PROPOSAL
    ),
    _answering(
        "traffic selectors (?P<near>.*?) +=== (?P<far>.*?) +unacceptable",
        Cause.SUBNETS,
    ),
    _answering(
        r"no matching CHILD_SA config.* for (?P<far>\S+) === (?P<near>\S+)",
        Cause.SUBNETS,
    ),
)


def from_file(text: str) -> Line | None:
    found = _FILE_LINE.match(text)
    return Line(found[2], found[1] or "", found[3]) if found else None


def last_count(text: str) -> _backend.Count | None:
    """The line has no packets."""
    line = from_file(text)
    if not (found := line and _ENDED.match(line.text)):
        return None
    traffic = model.Traffic(int(found[3]), int(found[4]), 0, 0)
    return _backend.Count(f"{found[1]} {found[2]}", "", traffic)


def from_event(event: dict[str, bytes]) -> Line:
    """Read VICI's log event."""
    sa, name, text = (
        event.get(key, b"").decode(errors="replace")
        for key in ("ikesa-uniqueid", "ikesa-name", "msg")
    )
    return Line(sa, "" if name == strongswan_sas.UNNAMED else name, text)
