"""The services and connections that an agent fetches.

The writers name every field, so a new column reaches no agent and no
operator's template until it is listed here.
"""

import calendar
import collections
from collections.abc import Iterable
from collections.abc import Mapping
import contextlib
import dataclasses
import datetime
import hashlib
import ipaddress
import types
from typing import Any

from neutron_vpnaas import constants
from neutron_vpnaas import model
from neutron_vpnaas.model import _key_ids
from neutron_vpnaas.model.reasons import Cause

Payload = Mapping[str, Any]

_COMMON = ("id", "project_id", "name", "description")
_SERVICE = (
    *_COMMON,
    *("status", "admin_state_up", "router_id", "subnet_id", "flavor_id"),
    *("external_v4_ip", "external_v6_ip"),
)
_CONNECTION = (
    *_COMMON,
    *("status", "status_reason", "status_detail", "admin_state_up"),
    *("route_mode", "auth_mode", "psk", "mtu", "initiator"),
    *("dpd_action", "dpd_interval", "dpd_timeout"),
    *("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id"),
    *("local_ep_group_id", "peer_ep_group_id"),
)
_POLICY = (
    *_COMMON,
    *constants.ALGORITHM_FIELDS,
    *("lifetime_units", "lifetime_value"),
)
_IKE_POLICY = (*_POLICY, "ike_version", "phase1_negotiation_mode")
_IPSEC_POLICY = (*_POLICY, "transform_protocol", "encapsulation_mode")
_REVISION = ("observed_generation", "status_host", "key_rank")

_WITH_SECRETS = ("certificate", "ppk", "secrets_lost")

_NO_REVISIONS: Payload = types.MappingProxyType({})


def write_service(
    stored: Payload, connections: list[Payload]
) -> dict[str, Any]:
    """Describe a service, given what write_connection made of its rows."""
    return _pick(stored, _SERVICE) | {
        # Agents up to release 28 read tenant_id and subnet.
        "tenant_id": stored["project_id"],
        "subnet": {"cidr": connections[0]["local_cidrs"][0]},
        "external_ip": stored["external_v4_ip"] or stored["external_v6_ip"],
        "ipsec_site_connections": connections,
    }


def write_connection(
    stored: Payload,
    ikepolicy: Payload,
    ipsecpolicy: Payload,
    *,
    addresses: tuple[str, str],
    identities: tuple[str, str],
    subnets: model.Subnets,
    strict: bool,
) -> Payload:
    """Describe a connection. In each pair, the local value comes first."""
    return _pick(stored, _CONNECTION) | {
        "strict": strict,
        "external_ip": addresses[0],
        "peer_address": addresses[1],
        "local_id": identities[0],
        "peer_id": identities[1],
        "local_cidrs": list(map(str, subnets.local)),
        "peer_cidrs": list(map(str, subnets.peer)),
        "local_ip_vers": subnets.version,
        "ikepolicy": _write_policy(ikepolicy, _IKE_POLICY),
        "ipsecpolicy": _write_policy(ipsecpolicy, _IPSEC_POLICY),
    }


def _write_policy(stored: Payload, fields: Iterable[str]) -> Payload:
    extra: dict[str, object] = {}
    if more := stored.get("additional_proposals"):
        extra["additional_proposals"] = list(more)
    if key_exchange := stored.get("additional_key_exchange"):
        extra["additional_key_exchange"] = key_exchange
    return _pick(stored, fields) | extra


def with_previous_key(
    row: Payload, key: str, expires_at: datetime.datetime
) -> Payload:
    """`expires_at` is in UTC, and is sent as Unix time."""
    seconds = calendar.timegm(expires_at.timetuple())
    return {**row, "previous_psk": key, "previous_psk_expires_at": seconds}


def write_revision(stored: Payload) -> Payload:
    """Give the fields of a connection that only sync sends."""
    return _pick(stored, _REVISION) | {
        "generation": stored["generation"] or 1,
        "was_up": was_up(stored),
    }


def was_up(stored: Payload) -> bool:
    """Say whether a connection is ACTIVE, or was until it lost its agent."""
    if stored["status_reason"] == Cause.NO_AGENT.code:
        return bool(stored["was_active"])
    return bool(stored["status"] == constants.ACTIVE)


def read_desired(
    services: Iterable[Payload],
    withheld: Iterable[Payload] = (),
    revisions: Payload = _NO_REVISIONS,
) -> dict[str, model.Router]:
    """Group a reply's services and withheld connections by router."""
    running = collections.defaultdict(list)
    subnets_only = collections.defaultdict[str, list[model.Withheld]](list)
    generations = collections.defaultdict[str, dict[str, int]](dict)
    for service in sorted(services, key=_id):
        router_id = service["router_id"]
        rows = sorted(service["ipsec_site_connections"], key=_id)
        found = _service(service, rows, revisions)
        running[router_id].append(found)
        unreadable = {each.id for each in found.unreadable}
        subnets_only[router_id] += [
            _withheld(row, service["admin_state_up"])
            for row in rows
            if row["id"] in unreadable
        ]
        for id_ in map(_id, rows):
            if generation := revisions.get(id_, {}).get("generation"):
                generations[router_id][id_] = generation
    for row in sorted(withheld, key=_id):
        subnets_only[row["router_id"]].append(_withheld(row))
    return {
        router_id: model.Router(
            router_id,
            tuple(running[router_id]),
            withheld=tuple(unrun),
            generations=generations[router_id],
            active_responders=frozenset(
                each.id
                for service in running[router_id]
                for each in service.connections
                if not each.initiates
                and revisions.get(each.id, {}).get("was_up")
            ),
        )
        for router_id, unrun in subnets_only.items()
    }


def _service(
    service: Payload, rows: list[Payload], revisions: Payload
) -> model.Service:
    connections = []
    unreadable = []
    for row in rows:
        key_rank = revisions.get(row["id"], {}).get("key_rank")
        try:
            connections.append(_of_any_mode(row, service, key_rank))
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            reason = f"its stored values cannot be read: {error!r}"
            unreadable.append(model.Unreadable(row["id"], reason))
    external_ips = (service["external_v4_ip"], service["external_v6_ip"])
    return model.Service(
        id=service["id"],
        external_ips=tuple(filter(None, external_ips)),
        connections=tuple(connections),
        unreadable=tuple(unreadable),
    )


def _withheld(row: Payload, service_is_up: bool = True) -> model.Withheld:
    """Keep each subnet that can be read, whatever else is wrong."""
    sides = []
    for field in ("local_cidrs", "peer_cidrs"):
        networks = set()
        for cidr in row.get(field) or ():
            with contextlib.suppress(TypeError, ValueError):
                if "%" not in cidr:
                    networks.add(ipaddress.ip_network(cidr, strict=False))
        sides.append(tuple(sorted(networks, key=str)))
    enabled = bool(service_is_up and row.get("admin_state_up", True))
    return model.Withheld(row["id"], enabled, *sides)


def _of_any_mode(
    row: Payload, service: Payload, key_rank: int | None
) -> model.SiteConnection:
    mode = row.get("route_mode", constants.STATIC)
    if mode == constants.STATIC:
        return _connection(row, service, key_rank)
    if mode not in (constants.ROUTED, constants.BGP):
        raise ValueError(f"this agent does not know route_mode {mode}")
    # Each tunnel has its own keys, and must not inherit those of the first.
    common = {k: v for k, v in row.items() if "psk" not in k}
    fields = common.pop("tunnels")
    if not fields:
        raise ValueError("it has no tunnel")
    peers = [each["peer_address"] for each in fields]
    share_peer = len(set(peers)) < len(peers)
    tunnels = tuple(
        _routed_tunnel({**common, **each}, service, key_rank, share_peer)
        for each in fields
    )
    bgp = _bgp(row["bgp"]) if mode == constants.BGP else None
    if bgp and not all(each.inside for each in tunnels):
        raise ValueError("BGP needs inside addresses")
    return dataclasses.replace(
        tunnels[0].connection,
        id=row["id"],
        traffic=_traffic(row),
        tunnels=tuple(each.connection.tunnel for each in tunnels),
        routing=model.Routing(tunnels, bgp),
        interface_id=0,
    )


def _routed_tunnel(
    row: Payload, service: Payload, key_rank: int | None, share_peer: bool
) -> model.RoutedTunnel:
    connection = _connection(row, service, key_rank)
    version, peer = connection.traffic.version, connection.tunnel.peer
    anywhere = (ipaddress.ip_network(constants.ANYWHERE[version]),)
    # The number does not depend on the tunnel's place in the list, so a tunnel
    # keeps its SAs when the other is added or removed.
    ends = f"{row['id']} {peer.address}"
    if peer.is_dynamic or share_peer:
        ends += f" {peer.identity.text}"
    number = (
        int.from_bytes(hashlib.sha256(ends.encode()).digest()[:4]) // 2 | 1
    )
    inside = None
    if row.get("local_inside_address"):
        near, far = (
            ipaddress.ip_address(_without_zone(row[f"{end}_inside_address"]))
            for end in ("local", "peer")
        )
        if {near.version, far.version} != {version}:
            raise ValueError("its inside addresses have another IP version")
        inside = near, far
    own = dataclasses.replace(
        connection,
        id=f"{row['id']}-{number:08x}",
        traffic=model.Subnets(anywhere, anywhere),
        interface_id=number,
    )
    return model.RoutedTunnel(own, inside)


def _bgp(fields: Payload) -> model.Bgp:
    return model.Bgp(
        local_asn=int(fields["local_asn"]),
        peer_asn=int(fields["peer_asn"]),
        hold_time=int(fields["hold_time"]),
        max_prefixes=int(fields["max_prefixes"]),
        bfd=bool(fields["bfd"]),
        multipath=bool(fields["multipath"]),
    )


def _connection(
    row: Payload, service: Payload, key_rank: int | None
) -> model.SiteConnection:
    ike, ipsec = row["ikepolicy"], row["ipsecpolicy"]
    tunnel = model.Tunnel(
        local=_endpoint(row["external_ip"], row["local_id"]),
        peer=_endpoint(row["peer_address"], row["peer_id"]),
    )
    without_key = {
        name: row[name]
        for name in row
        if "psk" not in name and name not in _WITH_SECRETS
    }
    return model.SiteConnection(
        id=row["id"],
        enabled=bool(service["admin_state_up"] and row["admin_state_up"]),
        auth=_auth(row, key_rank),
        traffic=_traffic(row),
        tunnels=(tunnel,),
        initiates=row["initiator"] == "bi-directional"
        and not tunnel.peer.is_dynamic,
        dpd=model.DeadPeerDetection(
            row["dpd_action"], row["dpd_interval"], row["dpd_timeout"]
        ),
        ike=model.Ike(
            version={"v1": 1, "v2": 2}[ike["ike_version"]],
            aggressive=ike["phase1_negotiation_mode"] == "aggressive",
            proposals=_proposals(ike),
            lifetime=ike["lifetime_value"],
            additional_key_exchange=ike.get("additional_key_exchange"),
        ),
        ipsec=model.Ipsec(
            protocol=ipsec["transform_protocol"],
            mode=ipsec["encapsulation_mode"],
            proposals=_proposals(ipsec),
            lifetime=ipsec["lifetime_value"],
            additional_key_exchange=ipsec.get("additional_key_exchange"),
        ),
        strict=bool(row.get("strict")),
        mtu=int(row["mtu"]),
        template_fields={**service, "ipsec_site_connections": [without_key]},
        ppk=_ppk(row),
        secrets_lost=bool(row.get("secrets_lost")),
    )


def _auth(
    row: Payload, rank: int | None
) -> model.PreSharedKey | model.Certificate:
    mode = row.get("auth_mode", "psk")
    if mode == "certificate":
        fields = row["certificate"]
        return model.Certificate(
            chain=fields["chain"],
            private_key=_secret(row, fields.get("private_key")),
            ca=fields["ca"],
            crl=fields.get("crl"),
        )
    if mode != "psk":
        raise ValueError(f"this agent does not know auth_mode {mode}")
    previous = None
    if secret := row.get("previous_psk"):
        expiry = float(row["previous_psk_expires_at"])
        previous = model.PreSharedKey(secret, rank, expires_at=expiry)
    return model.PreSharedKey(_secret(row, row.get("psk")), rank, previous)


def _ppk(row: Payload) -> model.Ppk | None:
    if not (row.get("ppk_id") or row.get("ppk")):
        return None
    return model.Ppk(row["ppk_id"], _secret(row, row.get("ppk")))


def _secret(row: Payload, value: str | None) -> str:
    if not (value or row.get("secrets_lost")):
        raise ValueError("its key is empty")
    return value or ""


def _traffic(row: Payload) -> model.Subnets:
    local, peer = _networks(row["local_cidrs"]), _networks(row["peer_cidrs"])
    if len({cidr.version for cidr in local + peer}) > 1:
        raise ValueError("its subnets mix IPv4 and IPv6")
    return model.Subnets(local, peer)


def _networks(cidrs: list[str]) -> tuple[model.Network, ...]:
    networks = {
        ipaddress.ip_network(_without_zone(cidr), strict=False)
        for cidr in cidrs
    }
    if not networks:
        raise ValueError("one side has no subnets")
    return tuple(sorted(networks, key=str))


def _endpoint(address: str, identity: str | None) -> model.Endpoint:
    return model.Endpoint(
        address=ipaddress.ip_address(_without_zone(address)),
        identity=_identity(identity or address),
    )


def _without_zone(text: str) -> str:
    # An IPv6 zone may hold any text, which would end up in the daemon's files.
    if "%" in text:
        raise ValueError("an address has a zone")
    return text


def _identity(text: str) -> model.Identity:
    # The prefixes mean what they mean in an ipsec.conf.
    if text.startswith("@#") and (key_id := _key_ids.read(text)):
        return model.Identity("keyid", key_id)
    if text.startswith("@@"):
        return model.Identity("email", text[2:])
    if text.startswith("@"):
        return model.Identity("name", text[1:])
    if model.DISTINGUISHED_NAME.fullmatch(text):
        return model.Identity("dn", text)
    if "%" not in text:
        with contextlib.suppress(ValueError):
            return model.Identity("address", str(ipaddress.ip_address(text)))
    return model.Identity("email" if "@" in text else "name", text)


def _proposals(policy: Payload) -> tuple[model.Proposal, ...]:
    proposals = (
        model.Proposal(*(each[name] for name in constants.ALGORITHM_FIELDS))
        for each in (policy, *policy.get("additional_proposals", ()))
    )
    return tuple(dict.fromkeys(proposals))


def _pick(stored: Payload, fields: Iterable[str]) -> dict[str, Any]:
    return {name: stored[name] for name in fields}


def _id(resource: Payload) -> str:
    return str(resource["id"])
