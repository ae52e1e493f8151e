"""The mirror image of a connection, for its far end."""

import hashlib
import json

import jinja2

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


def render(connection: model.Connection) -> dict[str, str]:
    return {
        "swanctl": _swanctl(connection),
        **_libreswan(connection),
        "text": _fill("text", connection, legible=_legible),
    }


def _swanctl(connection: model.Connection) -> str:
    if why := strongswan.refusal(connection, userspace_esp=False):
        return f"# strongSwan cannot run this connection: {why}.\n"
    shared = hashlib.sha256(repr(connection.ike_settings).encode())
    return _fill(
        "swanctl",
        connection,
        shared_name=f"openstack-{shared.hexdigest()[:8]}",
        ike=strongswan.ike(connection.ike.proposal),
        ipsec=strongswan.ipsec(connection.ipsec),
        cloud_id=strongswan.conf_identity(connection.local.identity),
        own_id=strongswan.conf_identity(connection.peer.identity),
    )


def _libreswan(connection: model.Connection) -> dict[str, str]:
    names = ("libreswan", "libreswan_secrets")
    cloud_id = ipsec_conf.identity(connection.local.identity)
    own_id = ipsec_conf.identity(connection.peer.identity)
    why = libreswan.refusal(connection)
    if not (cloud_id and own_id):
        why = "an identity has characters that it cannot be given"
    if why:
        note = f"# Libreswan cannot run this connection: {why}.\n"
        return dict.fromkeys(names, note)
    return {
        name: _fill(
            name,
            connection,
            ike=libreswan.ike(connection.ike.proposal),
            ipsec=libreswan.ipsec(connection.ipsec),
            cloud_id=cloud_id,
            own_id=own_id,
            own_address=_own_address(connection.peer),
        )
        for name in names
    }


def _own_address(peer: model.End) -> str:
    """A peer that names itself by another address is likely behind NAT."""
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


def _fill(kind: str, connection: model.Connection, **more: object) -> str:
    return _TEMPLATES.get_template(f"{kind}.j2").render(
        c=connection,
        name=f"openstack-{connection.id[:8]}",
        key=f"0x{connection.psk.encode().hex()}",
        probes=connection.dpd.action != "disabled" and connection.dpd.interval,
        **more,
    )
