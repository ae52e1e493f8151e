"""Connections, turned into what charon is given. Nothing here has effects.

Each name ends in a digest of what it stands for. So the names that a daemon
lists tell exactly what is outdated, with no record on our side to get lost,
and a change to one connection renames nothing of another.
"""

import collections
from collections.abc import Collection
from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set
import dataclasses
import hmac
import json
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import keys
from neutron_vpnaas.agent.daemons import strongswan_sas
from neutron_vpnaas.dialects import strongswan as dialect

Section = Mapping[str, Any]


@dataclasses.dataclass(frozen=True)
class Tunnel:
    """One connection of the API, in charon's terms."""

    connection: model.Connection
    key_name: str
    key: Section = dataclasses.field(repr=False)
    # Connections that agree on all of IKE get the same name and share an
    # IKE SA. As separate conns, charon would refuse the second's children.
    ike_name: str
    ike: Section
    children: Mapping[str, Section]
    pair_children: Mapping[model.Pair, str]
    # The IKEv2 child that holds all pairs at once, if there are several.
    wide_child: str | None

    @property
    def identities(self) -> tuple[model.Identity, model.Identity]:
        return self.connection.local.identity, self.connection.peer.identity

    def gaps(self, sas: Sequence[strongswan_sas.IkeSa]) -> list[model.Pair]:
        # Judged by selectors: a far end may narrow the wide child to one
        # pair and still report success.
        children = [
            child
            for sa in sas
            if sa.name == self.ike_name
            for child in sa.children
            if child.name in self.children
        ]
        return [
            pair
            for pair in self.pair_children
            if not any(child.serves(*pair) for child in children)
        ]


@dataclasses.dataclass(frozen=True)
class Outline:
    """All that can differ between two conns of one name."""

    children: frozenset[str]
    unique: str


@dataclasses.dataclass(frozen=True)
class Plan:
    tunnels: tuple[Tunnel, ...]
    refused: Mapping[str, str]

    @property
    def conns(self) -> dict[str, Section]:
        sharing = collections.defaultdict(set)
        for tunnel in self.tunnels:
            sharing[tunnel.identities].add(tunnel.ike_name)
        conns: dict[str, dict[str, Any]] = {}
        for tunnel in self.tunnels:
            # "replace" also announces INITIAL_CONTACT, so that a peer drops
            # the SA of a daemon that crashed. It goes by identities alone,
            # so conns that share those would end each other.
            alone = len(sharing[tunnel.identities]) == 1
            unique = "replace" if alone else "no"
            conn = conns.setdefault(
                tunnel.ike_name,
                {**tunnel.ike, "unique": unique, "children": {}},
            )
            conn["children"].update(tunnel.children)
        return dict(conns)

    def owner(self, name: str) -> str:
        """Give the id of a connection that has this child or conn."""
        sharing = (t for t in self.tunnels if t.ike_name == name)
        return next((t.connection.id for t in sharing), connection_id(name))

    def without(
        self, ike_name: str, loaded_children: Set[str], reason: str
    ) -> "Plan":
        """Refuse the tunnels of a conn, except those loaded earlier."""
        lost = {
            tunnel.connection.id: reason
            for tunnel in self.tunnels
            if tunnel.ike_name == ike_name
            and not tunnel.children.keys() <= loaded_children
        }
        return Plan(self.except_for(lost).tunnels, {**self.refused, **lost})

    def except_for(self, connection_ids: Collection[str]) -> "Plan":
        kept = (
            t for t in self.tunnels if t.connection.id not in connection_ids
        )
        return Plan(tuple(kept), self.refused)


def plan(
    connections: Sequence[model.Connection],
    salt: bytes,
    userspace_esp: bool,
    loaded_children: Collection[str],
) -> Plan:
    """The salt keeps the names from giving away a guessable key."""
    refused = {}
    candidates = []
    for connection in connections:
        if reason := dialect.refusal(connection, userspace_esp):
            refused[connection.id] = reason
        else:
            candidates.append(_tunnel(connection, salt))
    # In a clash, what already runs wins over what is new or changed.
    candidates.sort(
        key=lambda t: not any(name in loaded_children for name in t.children)
    )
    refused |= keys.clashes((t.connection for t in candidates), keys.by_peer)
    return Plan(
        tuple(t for t in candidates if t.connection.id not in refused), refused
    )


def outline(conn: Section) -> Outline:
    return Outline(frozenset(conn["children"]), conn["unique"])


def connection_id(child_name: str) -> str:
    return child_name.rpartition("_")[0]


def _tunnel(connection: model.Connection, salt: bytes) -> Tunnel:
    def name(prefix: str, *content: object) -> str:
        text = json.dumps(content, sort_keys=True).encode()
        return f"{prefix}_{hmac.digest(salt, text, 'sha256')[:6].hex()}"

    def add_child(*cidrs: Sequence[model.Network]) -> str:
        section = _child(connection, *cidrs)
        child_name = name(connection.id, ike_name, section)
        children[child_name] = section
        return child_name

    # With our own identity among the owners, charon would accept this key
    # from every other peer of the router as well.
    key = {
        "type": "IKE",
        "data": connection.psk,
        "owners": [dialect.identity(connection.peer.identity)],
    }
    ike = _ike(connection)
    ike_name = name("ike", ike, key)
    children: dict[str, Section] = {}
    local, peer = connection.selectors
    # A responder takes the first of the children that fit equally well, so
    # the wide one comes last.
    pair_children = {
        (ours, theirs): add_child([ours], [theirs])
        for ours, theirs in connection.pairs
    }
    wide = connection.ike.version == 2 and len(pair_children) > 1
    return Tunnel(
        connection=connection,
        key_name=name("key", key),
        key=key,
        ike_name=ike_name,
        ike=ike,
        wide_child=add_child(local, peer) if wide else None,
        children=children,
        pair_children=pair_children,
    )


def _ike(connection: model.Connection) -> Section:
    policy, dpd = connection.ike, connection.dpd
    margin = _rekey_margin(policy.lifetime)
    return {
        "version": policy.version,
        "aggressive": "yes" if policy.aggressive else "no",
        "local_addrs": [str(connection.local.address)],
        "remote_addrs": [str(connection.peer.address)],
        "local": {
            "auth": "psk",
            "id": dialect.identity(connection.local.identity),
        },
        "remote": {
            "auth": "psk",
            "id": dialect.identity(connection.peer.identity),
        },
        "proposals": _proposals(connection, dialect.ike(policy.proposal)),
        "rekey_time": policy.lifetime - margin,
        "over_time": margin,
        "rand_time": margin,
        "dpd_delay": 0 if dpd.action == "disabled" else dpd.interval,
        "dpd_timeout": dpd.timeout,
        "mobike": "no",
        # Retries are the agent's: charon gives up after any refusal.
        "keyingtries": 1,
    }


def _child(
    connection: model.Connection,
    local: Sequence[model.Network],
    peer: Sequence[model.Network],
) -> Section:
    policy = connection.ipsec
    margin = _rekey_margin(policy.lifetime)
    setting = "ah_proposals" if policy.protocol == "ah" else "esp_proposals"
    return {
        "local_ts": [str(cidr) for cidr in local],
        "remote_ts": [str(cidr) for cidr in peer],
        setting: _proposals(connection, dialect.ipsec(policy)),
        "mode": policy.mode,
        "life_time": policy.lifetime,
        "rekey_time": policy.lifetime - margin,
        "rand_time": margin,
        "dpd_action": "clear",
    }


def _proposals(connection: model.Connection, proposal: str) -> list[str]:
    return [proposal] if connection.strict else [proposal, "default"]


def _rekey_margin(lifetime: int) -> int:
    return max(lifetime // 10, 1)
