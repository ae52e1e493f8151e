"""The services and connections that an agent fetches."""

import collections
from collections.abc import Iterable
from collections.abc import Mapping
import contextlib
import ipaddress
from typing import Any

from neutron_vpnaas import model

Payload = Mapping[str, Any]


def read_routers(
    services: Iterable[Payload], withheld: Iterable[Payload] = ()
) -> dict[str, model.Router]:
    """Group a reply's services and withheld connections by router."""
    running = collections.defaultdict(list)
    subnets_only = collections.defaultdict[str, list[model.Withheld]](list)
    for service in sorted(services, key=_id):
        found = _service(service)
        running[service["router_id"]].append(found)
        unreadable = {each.id for each in found.unreadable}
        subnets_only[service["router_id"]] += [
            _withheld(row, service["admin_state_up"])
            for row in sorted(service["ipsec_site_connections"], key=_id)
            if row["id"] in unreadable
        ]
    for row in sorted(withheld, key=_id):
        subnets_only[row["router_id"]].append(_withheld(row))
    return {
        router_id: model.Router(
            router_id, tuple(running[router_id]), withheld=tuple(rows)
        )
        for router_id, rows in subnets_only.items()
    }


def _service(service: Payload) -> model.Service:
    connections = []
    unreadable = []
    for row in sorted(service["ipsec_site_connections"], key=_id):
        try:
            connections.append(_connection(row, service))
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


def _connection(row: Payload, service: Payload) -> model.Connection:
    ike, ipsec = row["ikepolicy"], row["ipsecpolicy"]
    local = _end(row["external_ip"], row["local_id"], row["local_cidrs"])
    peer = _end(row["peer_address"], row["peer_id"], row["peer_cidrs"])
    if len({cidr.version for cidr in local.cidrs + peer.cidrs}) > 1:
        raise ValueError("its subnets mix IPv4 and IPv6")
    if not row["psk"]:
        raise ValueError("its key is empty")
    return model.Connection(
        id=row["id"],
        enabled=bool(service["admin_state_up"] and row["admin_state_up"]),
        local=local,
        peer=peer,
        psk=row["psk"],
        initiates=row["initiator"] == "bi-directional",
        dpd=model.DeadPeerDetection(
            row["dpd_action"], row["dpd_interval"], row["dpd_timeout"]
        ),
        ike=model.IkePolicy(
            version={"v1": 1, "v2": 2}[ike["ike_version"]],
            aggressive=ike["phase1_negotiation_mode"] == "aggressive",
            proposal=_proposal(ike),
            lifetime=ike["lifetime_value"],
        ),
        ipsec=model.IpsecPolicy(
            protocol=ipsec["transform_protocol"],
            mode=ipsec["encapsulation_mode"],
            proposal=_proposal(ipsec),
            lifetime=ipsec["lifetime_value"],
        ),
        strict=bool(row.get("strict")),
        mtu=int(row["mtu"]),
        payload={**service, "ipsec_site_connections": [row]},
    )


def _end(address: str, identity: str | None, cidrs: list[str]) -> model.End:
    # A zone may hold any text, which would end up in the daemon's files.
    if any("%" in text for text in (address, *cidrs)):
        raise ValueError("an address has a zone")
    networks = {ipaddress.ip_network(cidr, strict=False) for cidr in cidrs}
    if not networks:
        raise ValueError("one side has no subnets")
    return model.End(
        address=ipaddress.ip_address(address),
        identity=_identity(identity or address),
        cidrs=tuple(sorted(networks, key=str)),
    )


def _identity(text: str) -> model.Identity:
    # The prefixes mean what they mean in an ipsec.conf.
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


def _proposal(policy: Payload) -> model.Proposal:
    return model.Proposal(
        policy["encryption_algorithm"], policy["auth_algorithm"], policy["pfs"]
    )


def _id(resource: Payload) -> str:
    return str(resource["id"])
