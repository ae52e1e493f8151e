"""The mirror image of a connection, for its far end."""

import hashlib
import ipaddress
import json

import jinja2

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.ike import ipsec_conf
from neutron_vpnaas.ike import libreswan
from neutron_vpnaas.ike import strongswan

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    keep_trailing_newline=True,
)
_TEMPLATES.filters["device"] = lambda tunnel: (
    f"{constants.TUNNEL_DEVICE_PREFIX}{tunnel.interface_id:08x}"
)
_NOT_FOR_LIBRESWAN = dict.fromkeys(
    ("libreswan", "libreswan_secrets"),
    "# No files are made for Libreswan if a connection is route-based, or has "
    "certificates or a ppk. Use the text format.\n",
)


def render(connection: model.SiteConnection) -> dict[str, str]:
    if connection.routing:
        return _route_based(connection, connection.routing)
    return {
        "swanctl": _swanctl(connection),
        **_libreswan(connection),
        "text": _fill("text", connection, legible=_legible),
    }


def _route_based(
    connection: model.SiteConnection, routing: model.Routing
) -> dict[str, str]:
    """Each format has a part for each tunnel."""
    places = [
        {"whole": connection, "number": number, "inside": each.inside}
        for number, each in enumerate(routing.tunnels, 1)
    ]
    parts = list(zip(connection.per_tunnel, places, strict=True))
    files = {
        "swanctl": "\n".join(_swanctl(c, **place) for c, place in parts),
        **_NOT_FOR_LIBRESWAN,
        "text": "\n".join(
            _fill("text", c, legible=_legible, **place) for c, place in parts
        ),
    }
    if routing.bgp:
        files["bird"] = _fill("bird", connection, router_id=_bgp_id(routing))
    return files


def _bgp_id(routing: model.Routing) -> str:
    """Give the far end's BGP identifier, which has the form of IPv4."""
    first = routing.tunnels[0]
    if first.inside and first.inside[1].version == 4:
        return str(first.inside[1])
    return str(ipaddress.IPv4Address(first.connection.interface_id + 1))


def _swanctl(connection: model.SiteConnection, **place: object) -> str:
    if why := strongswan.refusal(connection, userspace_esp=False):
        return f"# strongSwan cannot run this connection: {why}.\n"
    return _fill(
        "swanctl",
        connection,
        shared_name=_section_name(connection),
        own_address=_own_address(connection.tunnel.peer),
        **place,
        ike=",".join(strongswan.ike_proposals(connection.ike)),
        ipsec=strongswan.ipsec(connection.ipsec),
        cloud_id=strongswan.conf_identity(connection.tunnel.local.identity),
        own_id=strongswan.conf_identity(connection.tunnel.peer.identity),
    )


def _section_name(connection: model.SiteConnection) -> str:
    """Name the far end's section after the settings of its IKE SA.

    The hashed text must never change. Files that were saved at different
    times add up to one section only if they use the same name.
    """
    ike, tunnel = connection.ike, connection.tunnel
    ends = "".join(
        f"(IPv{end.address.version}Address({str(end.address)!r}), "
        f"Identity(kind={end.identity.kind!r}, text={end.identity.text!r})), "
        for end in (tunnel.local, tunnel.peer)
    )
    proposals = "".join(
        f"proposal=Proposal(encryption={each.encryption!r}, "
        f"auth={each.auth!r}, group={each.group!r}), "
        for each in ike.proposals
    )
    text = (
        f"({ends}IkePolicy(version={ike.version}, "
        f"aggressive={ike.aggressive}, {proposals}lifetime={ike.lifetime}))"
    )
    if connection.certificate or connection.ppk or ike.additional_key_exchange:
        # These settings must not reach the section of another connection.
        text += connection.id
    return f"openstack-{hashlib.sha256(text.encode()).hexdigest()[:8]}"


def _libreswan(connection: model.SiteConnection) -> dict[str, str]:
    names = _NOT_FOR_LIBRESWAN.keys()
    cloud_id = ipsec_conf.identity(connection.tunnel.local.identity)
    own_id = ipsec_conf.identity(connection.tunnel.peer.identity)
    why = libreswan.refusal(connection)
    if not (cloud_id and own_id):
        why = "an identity has characters that it cannot be given"
    if why:
        note = f"# Libreswan cannot run this connection: {why}.\n"
        return dict.fromkeys(names, note)
    if connection.certificate or connection.ppk:
        return _NOT_FOR_LIBRESWAN
    return {
        name: _fill(
            name,
            connection,
            ike=",".join(libreswan.ike_proposals(connection.ike)),
            ipsec=libreswan.ipsec(connection.ipsec),
            cloud_id=cloud_id,
            own_id=own_id,
            own_address=_own_address(connection.tunnel.peer),
        )
        for name in names
    }


def _own_address(peer: model.Endpoint) -> str:
    """A peer that names itself by another address is likely behind NAT."""
    if peer.is_dynamic:
        return "%defaultroute"
    is_address = peer.identity.kind == "address"
    is_same_version = (":" in peer.identity.text) == (
        peer.address.version == 6
    )
    is_own = is_address and is_same_version
    return peer.identity.text if is_own else str(peer.address)


def _legible(text: str) -> str:
    if text.isprintable() and text == text.strip():
        return text
    return f"{json.dumps(text)} (as a JSON string)"


def _fill(kind: str, connection: model.SiteConnection, **more: object) -> str:
    name = f"openstack-{connection.id[:8]}"
    # A tunnel of a route-based connection has the connection as its `whole`.
    more = {"whole": connection, "number": None} | more
    return _TEMPLATES.get_template(f"{kind}.j2").render(
        c=connection,
        file_name=name,
        name=f"{name}-t{more['number']}" if more["number"] else name,
        key=f"0x{connection.shared_key.secret.encode().hex()}",
        probes=connection.dpd.action != "disabled" and connection.dpd.interval,
        **more,
    )
