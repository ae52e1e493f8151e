"""A connection's conns in an ipsec.conf, and what `ipsec` says of them."""

from collections.abc import Set
import dataclasses
import re

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas

_SECTION = "\nSecurity Associations"
_CONN = re.compile(r"^ *([\w.-]+):  ", re.MULTILINE)
_IKE = re.compile(r" *(?P<name>\S+)\[(?P<id>\d+)\]: (?P<state>[A-Z]+)[ ,]")
_CHILD = re.compile(r" *(?P<name>\S+)\{(?P<id>\d+)\}: +(?P<rest>.*)")
_PFS = re.compile(r"/(MODP|ECP|CURVE)_\w+, \d+ bytes_i")
_SPI = re.compile(r"SPIs: (\w+)_i")
_PEER = re.compile(r"ago, .*?\]\.\.\.([\da-f.:]+)\[")
_SECONDS = {"second": 1, "minute": 60, "hour": 3600, "day": 86400}
_CARRYING = ("INSTALLED,", "UPDATING,", "REKEYING,")


@dataclasses.dataclass(frozen=True)
class Conn:
    name: str
    local_cidrs: tuple[model.Network, ...]
    peer_cidrs: tuple[model.Network, ...]


def conns(connection: model.SiteConnection) -> list[Conn]:
    """Give a conn for each pair and, with IKEv2, one for all pairs."""
    whole = Conn(connection.id, *connection.selectors)
    pairs = [
        Conn(f"{connection.id}_{number}", (local,), (peer,))
        for number, (local, peer) in enumerate(connection.pairs, start=1)
    ]
    if len(pairs) == 1:
        return [whole]
    # A responder takes the first of the conns that fit equally well.
    return [*pairs, whole] if connection.ike.version == 2 else pairs


def owner(conn_name: str) -> str:
    return conn_name.partition("_")[0]


@dataclasses.dataclass
class _IkeSa:
    name: str
    unique_id: str
    state: str
    children: list[strongswan_sas.ChildSa]
    # All the lines about it, and about each child by its id.
    text: str
    child_texts: dict[str, str]


class View:
    def __init__(self, status: str) -> None:
        configuration, _, sas = status.partition(_SECTION)
        self.loaded = frozenset(_CONN.findall(configuration))
        self._sas = _read_sas(sas)
        self._carrying = [
            child
            for sa in self._sas
            for child in sa.children
            if child.carrying and sa.state != "DELETING"
        ]
        self.up = frozenset(owner(child.name) for child in self._carrying)

    @classmethod
    def read(cls, status: str) -> "View | None":
        return cls(status) if _SECTION in status else None

    def missing(self, connection: model.SiteConnection) -> list[str]:
        own_sas = [sa for sa in self._sas if owner(sa.name) == connection.id]
        if any(sa.state == "CONNECTING" for sa in own_sas):
            # Each request would add one more child.
            return []
        ours = self.children(connection)
        # An operator's template may have only the conn for all pairs.
        pairs = [
            conn
            for conn in conns(connection)
            if conn.name in self.loaded and conn.name != connection.id
        ]
        # Offer all pairs at once first: some gateways take only one child.
        wide_was_refused = any(not sa.children for sa in own_sas)
        needs_pairs = ours or (pairs and wide_was_refused)
        if connection.id in self.loaded and not needs_pairs:
            return [connection.id]
        return [
            conn.name
            for conn in pairs
            if not any(
                child.serves(conn.local_cidrs[0], conn.peer_cidrs[0])
                for child in ours
            )
        ]

    def gaps(self, connection: model.SiteConnection) -> list[model.Pair]:
        ours = self.children(connection)
        return [
            pair
            for pair in connection.pairs
            if not any(child.serves(*pair) for child in ours)
        ]

    def children(
        self, connection: model.SiteConnection
    ) -> list[strongswan_sas.ChildSa]:
        return [c for c in self._carrying if owner(c.name) == connection.id]

    def counts(self) -> list[_backend.Count]:
        children = (child for sa in self._sas for child in sa.children)
        return strongswan_sas.counts(children, lambda child: owner(child.name))

    def inspect(self, connection: model.SiteConnection) -> model.Inspection:
        ike_sas, children = [], []
        for sa in self._sas:
            ours = [
                _child_facts(child, sa.child_texts[child.unique_id])
                for child in sa.children
                if child.carrying and owner(child.name) == connection.id
            ]
            children += ours
            if sa.state == "ESTABLISHED" and (
                ours or owner(sa.name) == connection.id
            ):
                ike_sas.append(_ike_facts(sa))
        newest = min(ike_sas, key=lambda sa: sa.age, default=None)
        return model.Inspection(newest, tuple(children))

    def sas_of(self, connection_ids: Set[str]) -> list[str]:
        """Name what to close, but no IKE SA that another one still needs."""
        names = []
        for sa in self._sas:
            theirs = [
                c for c in sa.children if owner(c.name) in connection_ids
            ]
            if len(theirs) < len(sa.children):
                names += [f"{{{child.unique_id}}}" for child in theirs]
            elif theirs or owner(sa.name) in connection_ids:
                names.append(f"[{sa.unique_id}]")
        return names


def _read_sas(text: str) -> list[_IkeSa]:
    sas: list[_IkeSa] = []
    for line in text.splitlines():
        # Each line about an IKE SA begins alike. The first has its state.
        found = _IKE.match(line)
        if found and not (sas and sas[-1].unique_id == found["id"]):
            name, id_, state = found.groups()
            sas.append(_IkeSa(name, id_, state, [], line, {}))
        elif sas and (found := _CHILD.match(line)):
            texts, id_ = sas[-1].child_texts, found["id"]
            texts[id_] = f"{texts.get(id_, '')}{found['rest']}\n"
            # A child's first line has its state, and its last the selectors.
            local, has_selectors, peer = found["rest"].partition("===")
            if has_selectors:
                sas[-1].children.append(
                    strongswan_sas.ChildSa(
                        name=found["name"],
                        unique_id=id_,
                        carrying=texts[id_].startswith(_CARRYING),
                        closing=texts[id_].startswith("DELET"),
                        local=strongswan_sas.networks(local.encode().split()),
                        peer=strongswan_sas.networks(peer.encode().split()),
                        has_ports="[" in found["rest"],
                        has_pfs=bool(_PFS.search(texts[id_])),
                        parent=sas[-1].unique_id,
                        is_ours="_i*" in sas[-1].text,
                        spi="".join(_SPI.findall(texts[id_])),
                        traffic=_traffic(texts[id_]),
                    )
                )
        elif sas:
            sas[-1].text += f"\n{line}"
    return sas


def _ike_facts(sa: _IkeSa) -> model.IkeFacts:
    return model.IkeFacts(
        "".join(re.findall(r"\]: IKE proposal: (\S+)", sa.text)),
        nat_traversal="in UDP" in "".join(sa.child_texts.values()),
        age=_seconds("ESTABLISHED", sa.text) or 0,
        next_rekey=_seconds("(?:rekeying|reauthentication) in", sa.text),
        peer_address=next(iter(_PEER.findall(sa.text)), None),
    )


def _child_facts(child: strongswan_sas.ChildSa, text: str) -> model.ChildFacts:
    return model.ChildFacts(
        child.local,
        child.peer,
        "".join(re.findall(r"(\S+), \d+ bytes_i", text)),
        _seconds("rekeying in", text),
        _traffic(text),
        child.has_ports,
    )


def _traffic(text: str) -> model.Traffic:
    def count(pattern: str) -> int:
        return sum(map(int, re.findall(pattern, text)))

    return model.Traffic(
        *(count(rf"(\d+) bytes_{way}") for way in "io"),
        *(count(rf"bytes_{way} \((\d+) pkt") for way in "io"),
    )


def _seconds(words: str, text: str) -> int | None:
    found = re.search(rf"{words} (\d+) (second|minute|hour|day)", text)
    return int(found[1]) * _SECONDS[found[2]] if found else None
