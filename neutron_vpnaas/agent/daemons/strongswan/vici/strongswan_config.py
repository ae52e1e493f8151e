"""Turns connections into VICI's sections. Nothing here has effects.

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
import functools
import hashlib
import hmac
import json
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import _certificates
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.ike import strongswan as dialect
from neutron_vpnaas.model import _coverage

Section = Mapping[str, Any]

# In the name of a child for a part of a pair, this follows the pair's name.
_PIECE = "-part-"
# charon hangs up on a longer request. The 256 bytes are for its header.
_MAX_CONN_BYTES = (512 << 10) - 256
# Only these settings enter a name, so another setting renames no SA. Add one
# here only if connections that do not use it leave it out of their sections.
_NAMED_SETTINGS = frozenset(
    {"type", "data", "owners", "version", "aggressive", "local_addrs"}
    | {"remote_addrs", "local", "remote", "auth", "id", "proposals", "mobike"}
    | {"rekey_time", "over_time", "rand_time", "dpd_delay", "dpd_timeout"}
    | {"keyingtries", "local_ts", "remote_ts", "ah_proposals", "esp_proposals"}
    | {"mode", "life_time", "dpd_action", "if_id_in", "if_id_out"}
    | {"ppk_id", "ppk_required"}
)


@dataclasses.dataclass(frozen=True)
class Rendered:
    """One connection of the API, in charon's terms."""

    connection: model.SiteConnection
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
    # Its conn's name if it ran alone, when it shares the timers of others.
    own_ike_name: str | None = None

    @functools.cached_property
    def shared_keys(self) -> dict[str, Section]:
        """Give its pre-shared key and its PPK, if any, by their names."""
        found = {self.key_name: self.key} if self.key else {}
        if ppk := self.connection.ppk:
            section = {"type": "PPK", "data": ppk.secret, "owners": [ppk.id]}
            found[ppk_name(self.key_name)] = section
        return found

    @functools.cached_property
    def digests(self) -> _backend.Digests:
        config = names = frozenset(self.children)
        sections = [self.ike, *self.children.values()]
        if any(section != _named(section) for section in sections):
            text = json.dumps(sections, sort_keys=True).encode()
            config |= {hashlib.sha256(text).hexdigest()}
        return _backend.Digests(config, names)

    @functools.cached_property
    def child_settings(self) -> str:
        """Give a digest of what its children have in common."""
        section = _named(next(iter(self.children.values())))
        settings = {k: v for k, v in section.items() if not k.endswith("_ts")}
        return _digest(settings)

    @functools.cached_property
    def ends(self) -> str:
        """Give a digest of the two addresses and identities."""
        names = ("local_addrs", "remote_addrs", "local", "remote")
        return _digest(_named({name: self.ike[name] for name in names}))

    @functools.cached_property
    def access(self) -> str:
        return access(self.connection)

    @property
    def sides(self) -> _coverage.Sides:
        return _coverage.Sides(*self.connection.selectors)

    @property
    def identities(self) -> tuple[model.Identity, model.Identity]:
        return (
            self.connection.tunnel.local.identity,
            self.connection.tunnel.peer.identity,
        )

    def gaps(self, sas: Sequence[strongswan_sas.IkeSa]) -> list[model.Pair]:
        """Give the pairs that have no SA at all within its conn's IKE SAs."""
        own = [sa for sa in sas if sa.name == self.ike_name]
        return list(self.shortfall(own).absent)

    def shortfall(
        self, sas: Sequence[strongswan_sas.IkeSa]
    ) -> _coverage.Shortfall:
        # Compare selectors and not names, since a far end may narrow a child
        # and still report success.
        return self.subnets.shortfall(self.carrying(sas))

    def carrying(
        self, sas: Sequence[strongswan_sas.IkeSa]
    ) -> list[strongswan_sas.ChildSa]:
        return [
            child
            for sa in sas
            for child in sa.children
            if child.carrying and whole_name(child.name) in self.children
        ]

    def piece(self, pair: model.Pair, part: model.Pair) -> tuple[str, Section]:
        """Give the name and the section of a child for a part of a pair."""
        name = self.pair_children[pair]
        digest = hashlib.sha256(str(part).encode()).hexdigest()[:8]
        selectors = {"local_ts": [str(part[0])], "remote_ts": [str(part[1])]}
        return f"{name}{_PIECE}{digest}", {**self.children[name], **selectors}

    @functools.cached_property
    def subnets(self) -> _coverage.Coverage:
        return _coverage.Coverage(*self.connection.selectors)


@dataclasses.dataclass(frozen=True)
class Outline:
    """All that can differ between two conns of one name."""

    children: frozenset[str]
    unique: str
    # Whether it has its own name in a setting. Earlier releases left that out.
    has_own_name: bool = dataclasses.field(default=True, compare=False)


@dataclasses.dataclass(frozen=True)
class Plan:
    rendered: tuple[Rendered, ...]
    refused: Mapping[str, str]

    @property
    def conns(self) -> dict[str, Section]:
        sharing = collections.defaultdict(set)
        for each in self.rendered:
            sharing[each.identities].add(each.ike_name)
        conns: dict[str, dict[str, Any]] = {}
        for each in self.rendered:
            # "replace" also announces INITIAL_CONTACT, so that a peer drops
            # the SA of a daemon that crashed. It goes by identities alone,
            # so conns that share those would end each other.
            alone = len(sharing[each.identities]) == 1
            unique = "replace" if alone else "no"
            conn = conns.setdefault(
                each.ike_name,
                {**each.ike, "unique": unique, "children": {}},
            )
            conn["children"].update(each.children)
        return dict(conns)

    def owner(self, name: str) -> str:
        """Give the id of a connection that has this child or conn."""
        sharing = (
            r for r in self.rendered if name in (r.ike_name, r.own_ike_name)
        )
        return next((r.connection.id for r in sharing), connection_id(name))

    def without(
        self, ike_name: str, loaded_children: Set[str], reason: str
    ) -> "Plan":
        """Refuse the connections of a conn, except those loaded earlier."""
        lost = {
            each.connection.id: reason
            for each in self.rendered
            if each.ike_name == ike_name
            and not each.children.keys() <= loaded_children
        }
        return self.refusing(lost)

    def refusing(self, reasons: Mapping[str, str]) -> "Plan":
        """Refuse the connections that have these ids."""
        kept = self.except_for(reasons).rendered
        return Plan(kept, {**self.refused, **reasons})

    def except_for(self, connection_ids: Collection[str]) -> "Plan":
        kept = (
            r for r in self.rendered if r.connection.id not in connection_ids
        )
        return Plan(tuple(kept), self.refused)


def combine(
    wanted: Sequence[Rendered], loaded_children: Collection[str]
) -> Plan:
    """If a conn grows too large, the connections already in it are kept."""
    ordered = sorted(
        wanted, key=lambda r: not any(c in loaded_children for c in r.children)
    )
    return Plan(tuple(ordered), {}).refusing(_too_large(ordered))


def outline(conn: Section) -> Outline:
    return Outline(frozenset(conn["children"]), conn["unique"])


def connection_id(child_name: str) -> str:
    return child_name.rpartition("_")[0]


def access(connection: model.SiteConnection) -> str:
    """Give a digest of whom and what it lets through, without any secret."""
    ends = connection.tunnel.local, connection.tunnel.peer
    return _digest(
        {
            "ends": [
                [str(e.address), dialect.identity(e.identity)] for e in ends
            ],
            "subnets": [list(map(str, each)) for each in connection.selectors],
            "ca": connection.certificate and _ca_keys(connection.certificate),
            "ppk": connection.ppk and connection.ppk.id,
            "key exchange": connection.ike.additional_key_exchange,
        }
    )


def _ca_keys(given: model.Certificate) -> str:
    return _certificates.key_digest(_certificates.trusted(given.ca))


def ppk_name(key_name: str) -> str:
    return f"{key_name}_ppk"


def whole_name(child_name: str) -> str:
    """Give the name of the pair's child, if this one is for a part of it."""
    return child_name.partition(_PIECE)[0]


def _too_large(rendered: Sequence[Rendered]) -> dict[str, str]:
    """Refuse each connection that overflows its conn, in the given order."""
    sizes: dict[str, int] = {}
    refused = {}
    for each in rendered:
        size = sizes.get(each.ike_name) or _encoded_size(each.ike)
        size += _encoded_size(each.children)
        if size <= _MAX_CONN_BYTES:
            sizes[each.ike_name] = size
        else:
            refused[each.connection.id] = (
                "with the other connections to its peer, it has more subnet "
                "pairs than strongSwan takes for one IKE SA"
            )
    return refused


def _encoded_size(section: Section) -> int:
    """Count the bytes that the section's members take in a VICI message."""
    size = 0
    for name, value in section.items():
        size += 2 + len(name)
        if isinstance(value, dict):
            size += 1 + _encoded_size(value)
        elif isinstance(value, list):
            size += 1 + sum(3 + len(str(item).encode()) for item in value)
        else:
            size += 2 + len(str(value).encode())
    return size


def render(connection: model.SiteConnection, salt: bytes) -> Rendered:
    """The salt keeps the names from giving away a guessable key."""

    def name(prefix: str, *content: object) -> str:
        text = json.dumps(content, sort_keys=True).encode()
        return f"{prefix}_{hmac.digest(salt, text, 'sha256')[:6].hex()}"

    def add_child(*cidrs: Sequence[model.Network]) -> str:
        section = _child(connection, *cidrs)
        child_name = name(connection.id, ike_name, _named(section))
        children[child_name] = section
        return child_name

    key, ike = _key(connection), _ike(connection)
    ppk = [dataclasses.astuple(connection.ppk)] if connection.ppk else []
    ike_name = name(
        "ike", _named(ike), _named(key), *ppk, *_named_certificates(connection)
    )
    children: dict[str, Section] = {}
    local, peer = connection.selectors
    # A responder takes the first of the children that fit equally well, so
    # the wide one comes last.
    pair_children = {
        (ours, theirs): add_child([ours], [theirs])
        for ours, theirs in connection.pairs
    }
    wide = connection.ike.version == 2 and len(pair_children) > 1
    return Rendered(
        connection=connection,
        key_name=name("key", key, *ppk),
        key=key,
        ike_name=ike_name,
        ike=ike,
        wide_child=add_child(local, peer) if wide else None,
        children=children,
        pair_children=pair_children,
    )


def _digest(section: Section) -> str:
    text = json.dumps(section, sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _named(section: Section) -> Section:
    return {
        setting: _named(value) if isinstance(value, dict) else value
        for setting, value in section.items()
        if setting in _NAMED_SETTINGS
    }


def _key(connection: model.SiteConnection) -> Section:
    if connection.certificate:
        return {}
    # With our own identity among the owners, charon would accept this key
    # from every other peer of the router as well.
    return {
        "type": "IKE",
        "data": connection.shared_key.secret,
        "owners": [dialect.identity(connection.tunnel.peer.identity)],
    }


def _named_certificates(connection: model.SiteConnection) -> list[str]:
    """Give the certificates whose change is to replace the IKE SA.

    We cannot call a dynamic peer, so its SA must outlast a renewal.
    """
    if not (given := connection.certificate):
        return []
    if connection.tunnel.peer.is_dynamic:
        return [_ca_keys(given)]
    return [given.chain, given.ca]


def _authentication(connection: model.SiteConnection) -> Section:
    tunnel, given = connection.tunnel, connection.certificate
    method = "pubkey" if given else "psk"
    ends: list[dict[str, Any]] = [
        {"auth": method, "id": dialect.identity(end.identity)}
        for end in (tunnel.local, tunnel.peer)
    ]
    local, remote = ends
    more = {}
    if given:
        local["certs"] = [
            _certificates.pem(_certificates.read(given.chain)[0])
        ]
        # Without this, the CA of any other connection would do as well.
        remote["cacerts"] = list(
            map(_certificates.pem, _certificates.trusted(given.ca))
        )
        more["send_cert"] = "always"
    if connection.ppk:
        more |= {"ppk_id": connection.ppk.id, "ppk_required": "yes"}
    return {"local": local, "remote": remote, **more}


def _ike(connection: model.SiteConnection) -> Section:
    policy, dpd = connection.ike, connection.dpd
    margin = _rekey_margin(policy.lifetime)
    bound = ("if_id_in", "if_id_out") if connection.interface_id else ()
    return {
        **dict.fromkeys(bound, connection.interface_id),
        "version": policy.version,
        "aggressive": "yes" if policy.aggressive else "no",
        "local_addrs": [str(connection.tunnel.local.address)],
        "remote_addrs": [str(connection.tunnel.peer.address)],
        **_authentication(connection),
        "proposals": _proposals(connection, dialect.ike_proposals(policy)),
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
    connection: model.SiteConnection,
    local: Sequence[model.Network],
    peer: Sequence[model.Network],
) -> Section:
    policy = connection.ipsec
    margin = _rekey_margin(policy.lifetime)
    setting = "ah_proposals" if policy.protocol == "ah" else "esp_proposals"
    return {
        "local_ts": [str(cidr) for cidr in local],
        "remote_ts": [str(cidr) for cidr in peer],
        setting: _proposals(connection, dialect.ipsec_proposals(policy)),
        "mode": policy.mode,
        "life_time": policy.lifetime,
        "rekey_time": policy.lifetime - margin,
        "rand_time": margin,
        "dpd_action": "clear",
    }


def _proposals(connection: model.SiteConnection, own: list[str]) -> list[str]:
    # charon's default proposals would let a peer do without ML-KEM.
    is_strict = connection.strict or connection.ike.additional_key_exchange
    return own if is_strict else [*own, "default"]


def _rekey_margin(lifetime: int) -> int:
    return max(lifetime // 10, 1)
