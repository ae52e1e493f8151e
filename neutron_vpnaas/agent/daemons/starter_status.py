"""A connection's conns in an ipsec.conf, and what `ipsec` says of them."""

from collections.abc import Iterator
from collections.abc import Set
import dataclasses
import itertools
import re

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import strongswan_sas

_SECTION = "\nSecurity Associations"
_CONN = re.compile(r"^ *([\w.-]+):  ", re.MULTILINE)
_IKE = re.compile(r" *(?P<name>\S+)\[(?P<id>\d+)\]: (?P<state>[A-Z]+)[ ,]")
_CHILD = re.compile(r" *(?P<name>\S+)\{(?P<id>\d+)\}: +(?P<rest>.*)")
_CARRYING = ("INSTALLED,", "UPDATING,", "REKEYING,")


@dataclasses.dataclass(frozen=True)
class Conn:
    name: str
    local_cidrs: tuple[model.Network, ...]
    peer_cidrs: tuple[model.Network, ...]


def conns(connection: model.Connection) -> list[Conn]:
    """One for each pair. With IKEv2 there is also one for all of them."""
    whole = Conn(connection.id, *connection.selectors)
    pairs = [
        Conn(f"{connection.id}_{number}", (local,), (peer,))
        for number, (local, peer) in enumerate(
            itertools.product(*connection.selectors), start=1
        )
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


class View:
    def __init__(self, status: str) -> None:
        configuration, _, sas = status.partition(_SECTION)
        self.loaded = frozenset(_CONN.findall(configuration))
        self._sas = list(_read_sas(sas))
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

    def missing(self, connection: model.Connection) -> list[str]:
        own_sas = [sa for sa in self._sas if owner(sa.name) == connection.id]
        if any(sa.state == "CONNECTING" for sa in own_sas):
            # Each request would add one more child.
            return []
        ours = [c for c in self._carrying if owner(c.name) == connection.id]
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


def _read_sas(text: str) -> Iterator[_IkeSa]:
    children: list[strongswan_sas.ChildSa] = []
    states: dict[str, str] = {}
    for line in text.splitlines():
        if found := _IKE.match(line):
            children = []
            yield _IkeSa(
                found["name"],
                found["id"],
                found["state"],
                children,
            )
        elif found := _CHILD.match(line):
            # A child's first line has its state, and its last the selectors.
            state = states.setdefault(found["id"], found["rest"])
            local, has_selectors, peer = found["rest"].partition("===")
            if has_selectors:
                children.append(
                    strongswan_sas.ChildSa(
                        name=found["name"],
                        unique_id=found["id"],
                        carrying=state.startswith(_CARRYING),
                        closing=state.startswith("DELET"),
                        local=strongswan_sas.networks(local.encode().split()),
                        peer=strongswan_sas.networks(peer.encode().split()),
                    )
                )
