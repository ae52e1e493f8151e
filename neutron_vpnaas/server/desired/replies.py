"""The replies to the agents' fetches. Nothing here does I/O."""

import collections
from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
import functools
import ipaddress
from typing import Any

from neutron_vpnaas import exceptions
from neutron_vpnaas import model
from neutron_vpnaas import wire
from neutron_vpnaas.db import _previous_keys
from neutron_vpnaas.db import _secrets
from neutron_vpnaas.db import _tunnels
from neutron_vpnaas.db.hosting import StoredConnection
from neutron_vpnaas.db.hosting import Subnets
from neutron_vpnaas.extensions.schema import parsers
from neutron_vpnaas.extensions.schema.parsers import Network
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.model import _key_ids

SECRET_LOST = "the cloud cannot decrypt one of its secrets"

NetworkCheck = Callable[[Iterable[Network]], None]

# Parsing is most of a large reply's cost, and every fetch repeats it.
_cached = functools.lru_cache(maxsize=16384)
_network = _cached(parsers.network)


@dataclasses.dataclass
class Reply:
    services: list[dict[str, Any]]
    # The connections that were left out, each with the reason.
    broken: list[tuple[StoredConnection, str]]


def build(
    tunnels: Iterable[StoredConnection],
    check_networks: NetworkCheck,
    all_strict: bool = False,
    capabilities: Collection[str] | None = None,
) -> Reply:
    """Build a host's reply. Its capabilities are checked if given."""
    rows = collections.defaultdict(list)
    services = {}
    broken = []
    tunnels = list(tunnels)
    together = _required_together(tunnels)
    for stored in tunnels:
        try:
            if capabilities is not None:
                _check_capabilities(stored, together, capabilities)
            row = _connection(stored, check_networks, all_strict)
            if _capabilities.DYNAMIC_PEERS not in (capabilities or ()):
                row = _for_older_agent(row)
            if _capabilities.PREVIOUS_KEY in (capabilities or ()):
                row = _with_previous_key(row, stored.connection)
            if _tunnels.is_route_based(stored.connection):
                row = _with_tunnels(row, stored)
            row = _with_secrets(row, stored, capabilities)
        except (ValueError, exceptions.VPNSubnetNotSupported) as error:
            broken.append((stored, str(error)))
        else:
            services[stored.service["id"]] = stored.service
            rows[stored.service["id"]].append(row)
    return Reply(
        [wire.write_service(services[id_], rows[id_]) for id_ in rows], broken
    )


def withheld(connection: Subnets) -> dict[str, Any]:
    """Describe a connection to a host that has only to filter its traffic."""
    local, peer = (
        sorted(map(str, readable_networks(cidrs)))
        for cidrs in (connection.local_cidrs, connection.peer_cidrs)
    )
    return {
        "id": connection.connection_id,
        "router_id": connection.router_id,
        "admin_state_up": connection.enabled,
        "local_cidrs": local,
        "peer_cidrs": peer,
    }


def readable_networks(cidrs: Iterable[str | None]) -> set[Network]:
    networks = set()
    for cidr in cidrs:
        with contextlib.suppress(ValueError):
            networks.add(_network(cidr or ""))
    return networks


def _required_together(
    found: Iterable[StoredConnection],
) -> dict[str, frozenset[str]]:
    """Name, by router, what its route-based connections need."""
    rows = collections.defaultdict(list)
    for stored in found:
        rows[stored.service["router_id"]].append(stored.connection)
    return {id_: _capabilities.required_together(rows[id_]) for id_ in rows}


def _check_capabilities(
    stored: StoredConnection,
    together: Mapping[str, frozenset[str]],
    capabilities: Collection[str],
) -> None:
    needed = stored.capabilities
    if _tunnels.is_route_based(stored.connection):
        needed |= together[stored.service["router_id"]]
    if why := _capabilities.refusal(needed, capabilities):
        raise ValueError(why)


def _connection(
    stored: StoredConnection, check_networks: NetworkCheck, all_strict: bool
) -> wire.Payload:
    row = stored.connection
    local = _networks("local", stored.local_cidrs)
    peer = _networks("peer", stored.peer_cidrs)
    if len({network.version for network in local + peer}) > 1:
        raise ValueError("its subnets mix IPv4 and IPv6")
    check_networks(local + peer)
    strict = all_strict or bool(row["strict"] or stored.certificate)
    # A daemon's default proposals would let a peer in without this exchange.
    has_key_exchange = bool(stored.ikepolicy.get("additional_key_exchange"))
    return wire.write_connection(
        row,
        stored.ikepolicy,
        stored.ipsecpolicy,
        addresses=_addresses(stored, row["peer_address"]),
        identities=identities(row["local_id"], row["peer_id"], strict=strict),
        subnets=model.Subnets(tuple(local), tuple(peer)),
        strict=strict or has_key_exchange,
    )


def _addresses(stored: StoredConnection, peer: str) -> tuple[str, str]:
    """Give the local and the peer address of a tunnel."""
    address = _peer_address(peer)
    external_ip = stored.service[f"external_v{address.version}_ip"]
    if not external_ip:
        raise ValueError(f"its service has no IPv{address.version} address")
    return external_ip, str(address)


def _with_tunnels(row: wire.Payload, stored: StoredConnection) -> wire.Payload:
    entries = []
    for tunnel in _tunnels.of(stored.connection):
        local, peer = _addresses(stored, tunnel["peer_address"])
        entry = {name: tunnel[name] for name in _tunnels.FIELDS} | {
            "external_ip": local,
            "peer_address": peer,
            "peer_id": identities(None, tunnel["peer_id"], strict=True)[1],
        }
        entries.append(_with_previous_key(entry, tunnel))
    return {**row, "tunnels": entries, "bgp": stored.connection.get("bgp")}


def _with_previous_key(
    row: wire.Payload, tunnel: wire.Payload
) -> wire.Payload:
    expiry = _previous_keys.expiry(tunnel)
    if not (expiry and _secrets.known(tunnel["previous_psk"])):
        return row
    return wire.with_previous_key(row, tunnel["previous_psk"], expiry)


def _with_secrets(
    row: wire.Payload,
    stored: StoredConnection,
    capabilities: Collection[str] | None,
) -> wire.Payload:
    """Add the certificates and the PPK, and leave out what is lost."""
    if isinstance(row["psk"], str) and not (
        "tunnels" in row or stored.connection.get("ppk_id")
    ):
        # Most connections have only this key, and every fetch passes here.
        return row
    whole = dict(row)
    if stored.certificate:
        whole["certificate"] = dict(stored.certificate)
    if stored.connection.get("ppk_id"):
        whole |= {name: stored.connection[name] for name in ("ppk", "ppk_id")}
    parts = whole, whole.get("certificate", {}), *whole.get("tunnels", ())
    lost = [
        (part, name)
        for part in parts
        for name in ("psk", "ppk", "private_key")
        if isinstance(part.get(name), _secrets.Lost)
    ]
    if not lost:
        return whole
    if _capabilities.SECRETS_LOST not in (capabilities or ()):
        raise ValueError(SECRET_LOST)
    for part, name in lost:
        part[name] = None
    return whole | {"secrets_lost": True}


def _for_older_agent(row: wire.Payload) -> wire.Payload:
    if _peer_address(row["peer_address"]).is_unspecified:
        return {**row, "initiator": "response-only"}
    return row


def _networks(side: str, cidrs: Sequence[str | None]) -> list[Network]:
    if not cidrs:
        raise ValueError(f"it has no {side} subnet")
    if None in cidrs:
        raise ValueError(f"one of its {side} subnets was deleted")
    return list(dict.fromkeys(map(_network, cidrs)))


@_cached
def _peer_address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address:
    # A zone may hold any text, which agents would paste into their files.
    if "%" in text:
        raise ValueError("its peer address has a zone")
    return ipaddress.ip_address(text)


def identities(
    local_id: str | None, peer_id: str, *, strict: bool
) -> tuple[str, str]:
    """Give the local and the peer identity, as the daemons spell them."""
    local, peer = (local_id or "").strip(), peer_id.strip()
    if not (local + peer).isprintable():
        raise ValueError("an identity holds a control character")
    if strict:
        return local and _spelled(local), _spelled(peer)
    if parsers.is_address(peer) and (not local or parsers.is_address(local)):
        return local, peer
    # Earlier releases marked both as names, and far ends now expect that.
    return local and _marked(local), _marked(peer)


def _marked(identity: str) -> str:
    key_id = _key_ids.read(identity)
    return f"@#{key_id}" if key_id else f"@{identity}"


@_cached
def _spelled(identity: str) -> str:
    if _key_ids.read(identity):
        return _marked(identity)
    if parsers.is_address(identity) or "=" in identity:
        return identity
    bare = identity.lstrip("@")
    return bare if "@" in bare else f"@{bare}"
