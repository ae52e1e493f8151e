"""Comparing the identities that a peer has sent with a connection's."""

import ipaddress

from neutron_vpnaas import model
from neutron_vpnaas.model import _key_ids
from neutron_vpnaas.model import reasons

# charon writes this where the peer has not said whom it calls.
_ANYONE = "%any"


def has_same_text(logged: str, identity: model.Identity) -> bool:
    return any(
        each.legible.lower() == identity.legible.lower()
        for each in _readings(logged)
    )


def is_wrong_call(tunnel: model.Tunnel, called: str) -> bool:
    return called not in ("", _ANYONE) and not has_same_text(
        called, tunnel.local.identity
    )


def describe(tunnel: model.Tunnel, claimed: str, called: str) -> str:
    """Say what the peer has called itself, and us if it has named us."""
    sentences = []
    if is_wrong_call(tunnel, called):
        sentences.append(f"It expects us to be {_any_of(_readings(called))}.")
    expected, readings = tunnel.peer.identity, _readings(claimed)
    if claimed and not has_same_text(claimed, expected):
        sentences.append(f"It calls itself {_any_of(readings)}.")
    elif claimed and not is_wrong_call(tunnel, called):
        others = [each for each in readings if each.kind != expected.kind]
        if expected.kind in ("address", "email", "dn") and not others:
            others = [model.Identity("name", claimed)]
        for other in others[:1]:
            prefix = {"name": "@", "keyid": "keyid:"}.get(other.kind, "")
            sentences.append(
                "It sends the right text with another type, most likely as "
                f"{reasons.typed(other)}, which is the peer_id "
                f"{prefix}{other.legible}."
            )
        if called not in ("", _ANYONE):
            sentences.append("Or it expects another type for our identity.")
    return " ".join(sentences)


def _readings(logged: str) -> list[model.Identity]:
    """Give what the text may stand for. Only pluto's log marks the type."""
    if logged.startswith("@"):
        if key_id := _key_ids.read(logged):
            return [model.Identity("keyid", key_id)]
        return [model.Identity("name", logged[1:])]
    if "=" in logged:
        return [model.Identity("dn", logged)]
    if "@" in logged:
        return [model.Identity("email", logged)]
    try:
        return [model.Identity("address", str(ipaddress.ip_address(logged)))]
    except ValueError:
        pass
    # charon writes a key id that is not text as its bytes, with colons.
    if ":" in logged and (key_id := _key_ids.read(f"#{logged}")):
        return [model.Identity("keyid", key_id)]
    as_key_id = [model.Identity("keyid", logged.encode().hex())]
    return [model.Identity("name", logged), *as_key_id] if logged else []


def _any_of(readings: list[model.Identity]) -> str:
    kinds = (reasons.KINDS_OF_IDENTITY[each.kind] for each in readings)
    return f"the {' or '.join(kinds)} '{readings[0].legible}'"
