"""The rules about what authenticates a connection. Nothing here does I/O."""

import contextlib
import datetime
import ipaddress
from typing import Any

from cryptography import x509

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db import models
from neutron_vpnaas.db._tunnels import Row
from neutron_vpnaas.extensions.schema import parsers
from neutron_vpnaas.ike import limits
from neutron_vpnaas.server.resources import _x509

CERTIFICATES = ("local_certificate_id", "peer_ca_id")


def uses_certificates(values: Row) -> bool:
    return bool(values.get("auth_mode") == "certificate")


def columns(body: Row, values: Row) -> dict[str, Any]:
    """Clear what the auth_mode has no use for, unless the request sets it.

    `values` is the connection after the request.
    """
    if not uses_certificates(values):
        for field in CERTIFICATES:
            if body.get(field):
                raise _invalid(field, "it needs auth_mode certificate")
        return dict.fromkeys(CERTIFICATES)
    if any(each.get("psk") for each in (body, *body.get("tunnels", ()))):
        raise _invalid("psk", "auth_mode certificate takes none")
    no_key = {"psk": None, **_previous_keys.NONE}
    return _tunnels.prefixed(1, no_key) | _tunnels.prefixed(2, no_key)


def check_complete(values: Row, changed: Row) -> None:
    """Refuse a connection that lacks a part of its credentials."""
    if bool(values.get("ppk")) != bool(values.get("ppk_id")):
        absent = "ppk_id" if values.get("ppk") else "ppk"
        raise _invalid(absent, "ppk and ppk_id are set and removed together")
    if uses_certificates(values):
        for field in CERTIFICATES:
            if not values.get(field):
                raise _invalid(field, "auth_mode certificate needs it")
    elif _tunnels.is_route_based(values):
        for number, tunnel in enumerate(_tunnels.of(values), 1):
            if not tunnel["psk"]:
                raise _invalid("tunnels", f"entry {number}: it lacks psk")
    elif "auth_mode" in changed and not values["psk"]:
        raise _invalid("psk", "auth_mode psk needs it")


def check_policies(values: Row, ike: Row, ipsec: Row) -> None:
    """Refuse policies with which a tunnel would lack what was asked for."""
    is_v1 = ike["ike_version"] == "v1"
    why = limits.key_exchange_refusal(
        is_v1,
        bool(values.get("ppk_id")),
        ike["additional_key_exchange"],
        ipsec["additional_key_exchange"],
        [each["pfs"] for each in (ipsec, *ipsec["additional_proposals"])],
    )
    is_aggressive = is_v1 and ike["phase1_negotiation_mode"] == "aggressive"
    if is_aggressive and uses_certificates(values):
        why = why or "certificates need IKEv2, or IKEv1 in main mode"
    if why:
        raise exceptions.VPNCombinationNotSupported(why=why)


def check_own(
    row: models.VPNCertificate,
    values: Row,
    service: models.VPNService,
    ike_version: str,
) -> None:
    if not row.encrypted_private_key:
        raise _invalid("local_certificate_id", "it has no private_key")
    own = _x509.load(row.certificate)[0]
    if ike_version == "v1" and _x509.key_type(own) == "Ed25519":
        raise exceptions.VPNCombinationNotSupported(
            why="an Ed25519 certificate needs ike_version v2"
        )
    for tunnel in _tunnels.of(values):
        version = ipaddress.ip_address(tunnel["peer_address"]).version
        identity = values["local_id"] or service[f"external_v{version}_ip"]
        if not _x509.has_identity(own, (identity or "").strip()):
            raise _invalid(
                "local_id",
                f"the certificate does not name {identity}; {_remedy(own)}",
            )


def _remedy(certificate: x509.Certificate) -> str:
    choices = []
    for text in (_x509.name(certificate.subject), *_x509.names(certificate)):
        with contextlib.suppress(ValueError):
            choices.append(f"'{parsers.identity(text)}'")
    if choices:
        return f"set local_id to {' or '.join(choices[:10])}"
    return (
        "its subject has characters that an identity cannot have, so it needs "
        "an alternative name"
    )


def check_ca(row: models.VPNCertificate) -> None:
    if not _x509.has_root(_x509.load(row.certificate)):
        raise _invalid(
            "peer_ca_id",
            "it must hold the peer's CA, and all up to its self-signed root",
        )


def check_usable(
    field: str, row: models.VPNCertificate, now: datetime.datetime
) -> None:
    """Check a certificate that a connection begins to use."""
    key = row.encrypted_private_key if field == CERTIFICATES[0] else None
    if key and not _secrets.known(_secrets.decrypt(key)):
        raise _invalid(field, "the cloud cannot decrypt its private_key")
    if row.expires_at <= now:
        moment = row.expires_at.strftime(constants.TIME_FORMAT)
        raise _invalid(field, f"it expired at {moment}")


def _invalid(field: str, why: str) -> exceptions.VPNInvalidField:
    return exceptions.VPNInvalidField(field=field, why=why)
