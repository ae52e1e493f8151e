"""RPC payloads to and from the model."""

import collections
from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Mapping
import contextlib
import dataclasses
import ipaddress
import re
import time
from typing import Any

from neutron_vpnaas import constants
from neutron_vpnaas import model

Payload = Mapping[str, Any]

TIME_FORMAT = "%Y-%m-%dT%H:%M:%SZ"
_CODE = re.compile(r"[A-Z][A-Z_]{0,63}")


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


def read_statuses(services: Iterable[Payload]) -> dict[str, str]:
    """Give the stored status of each service and connection in that reply."""
    return {
        resource["id"]: resource["status"]
        for service in services
        for resource in (service, *service["ipsec_site_connections"])
    }


def read_reasons(
    services: Iterable[Payload],
) -> dict[str, model.Reason | None]:
    """Give each connection's stored reason, if the server keeps reasons."""
    return {
        row["id"]: read_reason(row)
        for service in services
        for row in service["ipsec_site_connections"]
        if "status_reason" in row
    }


def read_reason(fields: Payload) -> model.Reason | None:
    code, detail = fields.get("status_reason"), fields.get("status_detail")
    if not (isinstance(code, str) and isinstance(detail, str)):
        return None
    return model.Reason.of(code, detail) if _CODE.fullmatch(code) else None


def read_transit(
    details: Payload, subnet_info: Callable[[str], Payload]
) -> model.Transit:
    """Read the reply of get_vpn_transit_network_details."""
    gateway_port = details["gw_port"]
    addresses = []
    gateways: dict[int, model.Address] = {}
    for fixed_ip in sorted(gateway_port["fixed_ips"], key=_ip_address):
        subnet = subnet_info(fixed_ip["subnet_id"])
        addresses.append(_interface(fixed_ip, subnet["cidr"]))
        if subnet["gateway_ip"]:
            gateway = ipaddress.ip_address(subnet["gateway_ip"])
            gateways.setdefault(gateway.version, gateway)
    transit_port = details["transit_port"]
    inner = [
        _interface(
            fixed_ip,
            constants.TRANSIT_CIDR_V6
            if ":" in _ip_address(fixed_ip)
            else constants.TRANSIT_CIDR,
        )
        for fixed_ip in sorted(transit_port["fixed_ips"], key=_ip_address)
    ]
    hops = {
        4: details["transit_gateway_ip"],
        6: constants.TRANSIT_ROUTER_IP_V6,
    }
    return model.Transit(
        gateway_port=_port(gateway_port, addresses),
        default_gateways=tuple(gateways.values()),
        mtu=details["external_network"]["mtu"],
        transit_port=_port(transit_port, inner),
        router_addresses=tuple(
            ipaddress.ip_address(hops[each.version]) for each in inner
        ),
    )


def write_reports(reports: Iterable[model.ServiceReport]) -> list[Payload]:
    """Build the argument of update_status."""
    return [
        {
            "id": report.id,
            "status": report.status,
            "updated_pending_status": report.ends_pending,
            "ipsec_site_connections": _connection_entries(report),
        }
        for report in reports
    ]


def write_diagnostics(
    connection: model.Connection, found: model.Inspection
) -> dict[str, Any]:
    """Build the agent's part of the API's diagnostics."""
    ike, children = found.ike, found.children
    rekeys = [sa.next_rekey for sa in (ike, *children) if sa]
    return {
        "subnet_pairs": [
            {
                "local_cidr": str(local),
                "peer_cidr": str(peer),
                "state": "UP"
                if any(
                    model.covers(child.local, child.peer, (local, peer))
                    for child in children
                )
                else "DOWN",
            }
            for local, peer in connection.pairs
        ],
        "ike_algorithms": ike and ike.algorithms,
        "nat_traversal": ike and ike.nat_traversal,
        "uptime": ike and ike.age,
        "next_rekey": min((n for n in rekeys if n is not None), default=None),
        **{
            field.name: sum(getattr(c.traffic, field.name) for c in children)
            for field in dataclasses.fields(model.Traffic)
        },
        "ipsec_sas": [
            {
                "local_cidrs": list(map(str, child.local)),
                "peer_cidrs": list(map(str, child.peer)),
                "algorithms": child.algorithms,
                "next_rekey": child.next_rekey,
                **dataclasses.asdict(child.traffic),
            }
            for child in children
        ],
        "events": [
            {
                "time": time.strftime(TIME_FORMAT, time.gmtime(event.time)),
                "text": event.text,
            }
            for event in found.events
        ],
    }


def _connection_entries(report: model.ServiceReport) -> dict[str, Payload]:
    statuses = dict(report.connections)
    entries: dict[str, Payload] = {}
    for id_, reason in (
        dict.fromkeys(statuses) | dict(report.reasons)
    ).items():
        # Any server leaves a pending status alone unless it is told not to.
        entry = {
            "status": statuses.get(id_, constants.DOWN),
            "updated_pending_status": id_ in statuses,
        }
        if reason:
            entry["status_reason"] = reason.code
            entry["status_detail"] = reason.detail
        entries[id_] = entry
    return entries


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


def _port(port: Payload, addresses: Iterable[model.Interface]) -> model.Port:
    return model.Port(port["id"], port["mac_address"], tuple(addresses))


def _interface(fixed_ip: Payload, cidr: str) -> model.Interface:
    prefix = ipaddress.ip_network(cidr).prefixlen
    return ipaddress.ip_interface(f"{_ip_address(fixed_ip)}/{prefix}")


def _id(resource: Payload) -> str:
    return str(resource["id"])


def _ip_address(fixed_ip: Payload) -> str:
    return str(fixed_ip["ip_address"])
