"""Reading the description of a Site-to-Site VPN that AWS gives out."""

import ipaddress
import json
import re
from typing import Any
from xml.etree import ElementTree

from neutron_vpnaas_client import _options
from neutron_vpnaas_client._connect.far_end import FarEnd
from neutron_vpnaas_client._rest import Resource

_JSON_KEY = '"CustomerGatewayConfiguration"'
_XML = re.compile(r"<vpn_connection[\s>].*?</vpn_connection>", re.DOTALL)
_TUNNEL_HEADING = re.compile(r"(?im)^\W*IPSec\s+Tunnel\s+#\d\W*$")
_ADDRESS_HEADING = re.compile(r"(?i)\W*(outside|inside)\s+IP(?:v.)?\s+Address")
_SETTING = re.compile(r"\s*-\s*([^:]+?)\s*:\s*(\S*)")
_KEY = re.compile(r"[A-Za-z1-9._][A-Za-z0-9._]{7,63}")

# For each value of a tunnel: its path in the XML, and its label in the text.
_PLACES = {
    "our_address": (
        "customer_gateway/tunnel_outside_address/ip_address",
        "outside customer gateway",
    ),
    "peer_address": (
        "vpn_gateway/tunnel_outside_address/ip_address",
        "outside virtual private gateway",
    ),
    "local_inside_address": (
        "customer_gateway/tunnel_inside_address/ip_address",
        "inside customer gateway",
    ),
    "peer_inside_address": (
        "vpn_gateway/tunnel_inside_address/ip_address",
        "inside virtual private gateway",
    ),
    "local_asn": ("customer_gateway/bgp/asn", "customer gateway asn"),
    "peer_asn": ("vpn_gateway/bgp/asn", "virtual private gateway asn"),
    "hold_time": ("vpn_gateway/bgp/hold_time", "neighbor hold time"),
    "psk": ("ike/pre_shared_key", "pre-shared key"),
}
_INSIDE = ("local_inside_address", "peer_inside_address")
_Values = dict[str, str]


def parse(text: str, ip_version: int = 4, with_keys: bool = True) -> FarEnd:
    """Raise ValueError with what is wrong, which never quotes a key."""
    if text.lstrip().startswith(("{", "[", '"')) or _JSON_KEY in text:
        try:
            text = "\n".join(_strings(json.loads(text)))
        except json.JSONDecodeError as error:
            raise ValueError(f"its JSON is broken: {error}") from None
    if "<vpn_connection" in text:
        found = _from_xml(text, ip_version)
    else:
        found = _from_text(text, ip_version)
    if len(found) != 2:
        raise ValueError(
            f"it has {len(found)} tunnels, and one VPN connection has 2. "
            "Give one connection's whole download for the vendor 'Generic', "
            "its XML, or what the aws command prints with --output json"
        )
    tunnels = [
        _tunnel(number, values, ip_version, with_keys)
        for number, values in enumerate(found, 1)
    ]
    bgp = _bgp(*found)
    ours = found[0].get("our_address")
    return FarEnd(
        "bgp" if bgp else "routed",
        tunnels,
        bgp,
        ours and _options.address(ours),
    )


def _strings(value: Any) -> list[str]:
    """Give all strings in the JSON, however the aws command was queried."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, list):
        return [string for each in value for string in _strings(each)]
    return [value] if isinstance(value, str) else []


def _from_xml(text: str, ip_version: int) -> list[_Values]:
    # Only the element is parsed, so the file can declare no entity.
    try:
        roots = [ElementTree.fromstring(each) for each in _XML.findall(text)]
    except ElementTree.ParseError as error:
        raise ValueError(
            f"its XML is broken: {error}. From the aws command, use "
            "--output json"
        ) from None
    inside = "inside_ipv6_address" if ip_version == 6 else "inside_address"
    return [
        {
            name: value.strip()
            for name, (path, _) in _PLACES.items()
            if (
                value := tunnel.findtext(
                    path.replace("inside_address", inside)
                )
            )
        }
        for root in roots
        for tunnel in root.iterfind("ipsec_tunnel")
    ]


def _from_text(text: str, ip_version: int) -> list[_Values]:
    _, *parts = _TUNNEL_HEADING.split("\n".join(text.splitlines()))
    return [_labelled(part, ip_version) for part in parts]


def _labelled(part: str, ip_version: int) -> _Values:
    names = {label: name for name, (_, label) in _PLACES.items()}
    values, heading = {}, ""
    for line in part.splitlines():
        if match := _ADDRESS_HEADING.match(line):
            heading = match[1].lower()
        elif (match := _SETTING.match(line)) and match[2]:
            label = " ".join(match[1].lower().split())
            name = names.get(label) or names.get(f"{heading} {label}")
            is_other_version = (":" in match[2]) != (ip_version == 6)
            if name and not (name in _INSIDE and is_other_version):
                values[name] = match[2]
    # Otherwise it would be taken for a connection with static routes.
    if "(BGP)" in part and "hold_time" not in values:
        raise ValueError("its part about BGP is not whole")
    return values


def _tunnel(
    number: int, values: _Values, ip_version: int, with_key: bool
) -> Resource:
    tunnel = {}
    for name in ("peer_address", *_INSIDE):
        try:
            tunnel[name] = _options.address(values.get(name, ""))
        except ValueError:
            kind = f"IPv{ip_version} " if name in _INSIDE else ""
            raise ValueError(
                f"tunnel {number} has no valid {kind}address for "
                f"'{_PLACES[name][1]}'"
            ) from None
    ours, theirs = (int(ipaddress.ip_address(tunnel[n])) for n in _INSIDE)
    if abs(ours - theirs) != 1:
        raise ValueError(
            f"the inside addresses of tunnel {number} are not neighbors"
        )
    if with_key:
        key = values.get("psk", "")
        if not _KEY.fullmatch(key) or "redacted" in key.lower():
            raise ValueError(
                f"tunnel {number} has no valid pre-shared key. If AWS keeps "
                "the keys in Secrets Manager, give --key-file for each tunnel"
            )
        tunnel["psk"] = key
    return tunnel


def _bgp(first: _Values, second: _Values) -> Resource:
    names = ("local_asn", "peer_asn", "hold_time")
    if not (first.keys() | second.keys()) & set(names):
        return {}
    for name in names:
        value, label = first.get(name, ""), _PLACES[name][1]
        if not value.isdecimal() or value != second.get(name):
            raise ValueError(f"its tunnels do not give one '{label}'")
    return {name: int(first[name]) for name in names}
