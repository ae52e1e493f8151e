"""What a request does to a connection's tunnels and to its BGP settings.

Nothing here does I/O.
"""

from collections.abc import Sequence
import ipaddress
from typing import Any

import webob.exc

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas import model
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db._tunnels import Row
from neutron_vpnaas.db._tunnels import Tunnel
from neutron_vpnaas.extensions.schema import parsers

# These fields of a connection stand for those of its first tunnel.
FIRST = ("peer_address", "peer_id", "psk")
_BGP_DEFAULTS = {
    "hold_time": 30,
    "max_prefixes": 100,
    "bfd": False,
    "multipath": False,
}
_UNREPORTED = _tunnels.status_fields(
    model.TunnelStatus(constants.PENDING_CREATE, None)
)


def require(body: Row, *names: str) -> None:
    """Refuse a request in Neutron's own words, which clients may match."""
    for name in names:
        if name not in body:
            raise webob.exc.HTTPBadRequest(
                f"Failed to parse request. Required attribute '{name}' not "
                "specified"
            )


def check_mode(mode: str, body: Row) -> None:
    """Refuse the fields that the route_mode has no use for."""
    if body.get("tunnels") and mode == constants.STATIC:
        raise _invalid("tunnels", "they need route_mode routed or bgp")
    if body.get("bgp") and mode != constants.BGP:
        raise _invalid("bgp", "it needs route_mode bgp")
    peer = body.get("peer_address")
    if peer and mode != constants.STATIC and not parsers.is_address(peer):
        raise _invalid(
            "peer_address",
            "a route-based connection needs an IP address, or 0.0.0.0 for a "
            "peer whose address changes",
        )


def columns(mode: str, body: Row, stored: Row | None = None) -> dict[str, Any]:
    """Give the columns of a route-based connection after the request."""
    old = _tunnels.of(stored) if stored else []
    first = {name: body[name] for name in FIRST if name in body}
    if "tunnels" in body and (stored or body["tunnels"]):
        wanted = _agreed(body["tunnels"], first)
    elif stored:
        wanted = [_pick(old[0]) | first, *map(_pick, old[1:])]
    else:
        require(body, "peer_address")
        wanted = [first]
    origins = _origins(wanted, old)
    is_same_local = not stored or body.get("local_id") in (
        None,
        stored["local_id"],
    )
    new = [
        _completed(fields, origin, is_same_local)
        for fields, origin in zip(wanted, origins, strict=True)
    ]
    if "psk" in body:
        new[0] |= _previous_keys.NONE
    values = _tunnels.columns(new)
    if mode == constants.BGP:
        before = stored["bgp"] if stored else _BGP_DEFAULTS
        values["bgp"] = _bgp({**before, **body.get("bgp", {})})
    return values


def statuses_after(
    before: Row, after: Row, shown: Sequence[Row]
) -> str | None:
    """Let each status follow its tunnel. A new tunnel has none yet."""
    old, new = (list(map(peer_of, _tunnels.of(r))) for r in (before, after))
    if old == new:
        stored: str | None = before["tunnel_statuses"]
        return stored
    known = dict(zip(old, shown, strict=True))
    return _tunnels.write_statuses(known.get(p, _UNREPORTED) for p in new)


def peer_of(tunnel: Row) -> tuple[object, object]:
    """Give the peer's address and identity, whatever their spelling."""
    return meaning(tunnel["peer_address"]), meaning(tunnel["peer_id"])


def meaning(text: str | None) -> object:
    """Give an address or an identity in a form that can be compared."""
    text = (text or "").strip()
    if parsers.is_address(text):
        return ipaddress.ip_address(text)
    return text.lstrip("@").lower()


def _pick(tunnel: Row) -> Tunnel:
    return {name: tunnel[name] for name in _tunnels.FIELDS}


def _agreed(entries: Sequence[Row], first: Row) -> list[Tunnel]:
    if not entries:
        raise _invalid("tunnels", "a route-based connection needs one or two")
    wanted = [
        {name: each[name] for name in _tunnels.FIELDS if each.get(name)}
        for each in entries
    ]
    for name, value in first.items():
        own = wanted[0].setdefault(name, value)
        if own != value and (name == "psk" or meaning(own) != meaning(value)):
            raise _invalid(name, f"the first of tunnels has another {name}")
    return wanted


def _origins(wanted: Sequence[Row], old: Sequence[Tunnel]) -> list[Tunnel]:
    """Find the stored tunnel behind each: by its peer, or else its place."""
    free = dict(enumerate(old))
    found: dict[int, Tunnel] = {}
    for names in (("peer_address", "peer_id"), ("peer_address",), ()):
        for place, fields in enumerate(wanted):
            matches = [
                number
                for number, each in free.items()
                if all(
                    meaning(each[n]) == meaning(fields.get(n)) for n in names
                )
                and (names or number == place)
            ]
            if matches and place not in found:
                found[place] = free.pop(matches[0])
    return [found.get(place, {}) for place in range(len(wanted))]


def _completed(fields: Row, origin: Row, is_same_local: bool) -> Tunnel:
    address = fields["peer_address"]
    if (
        "peer_id" not in fields
        and ipaddress.ip_address(address).is_unspecified
    ):
        raise _invalid("tunnels", f"the peer at {address} needs a peer_id")
    tunnel = {"peer_id": address, "psk": origin.get("psk"), **fields}
    # A new key, peer or identity ends the grace period of a previous key.
    if (
        origin
        and is_same_local
        and all(tunnel[name] == origin[name] for name in FIRST)
    ):
        tunnel |= {name: origin[name] for name in _tunnels.ROTATION}
    return tunnel


def _bgp(settings: dict[str, Any]) -> dict[str, Any]:
    if absent := [n for n in ("local_asn", "peer_asn") if n not in settings]:
        raise _invalid("bgp", f"route_mode bgp needs {' and '.join(absent)}")
    if settings["local_asn"] == settings["peer_asn"]:
        raise _invalid(
            "bgp", "local_asn and peer_asn must differ, as only eBGP is run"
        )
    return settings


def _invalid(field: str, why: str) -> exceptions.VPNInvalidField:
    return exceptions.VPNInvalidField(field=field, why=why)
