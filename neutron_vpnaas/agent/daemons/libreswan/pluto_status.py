"""What `whack` says of pluto's SAs."""

from collections.abc import Callable
from collections.abc import Mapping
import dataclasses
import itertools
import re

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons.libreswan import _narrowing

_CHILD = re.compile(r'^(?:\d+ )?#(\d+): "([^"]+)"', re.MULTILINE)
_TRAFFIC = re.compile(
    r'#(\d+): "([^"]+)".*? add_time=(\d+), inBytes=(\d+), outBytes=(\d+)'
)
_STATE = r'#{serial}: "[^"]+".*? (?:REKEY|REPLACE) in (\d+)s'
_SPIS = re.compile(
    r'#(\d+): "[^"]+".*? (?:esp|ah)\.(\w+)@\S+ (?:esp|ah)\.(\w+)@'
)
_PARENT = r'#{serial}: "[^"]+".*? (?:IKE SA |ISAKMP SA |isakmp)#(\d+)'
_IKE_STATE = r'#{serial}: "([^"]+)"(?:\[\d+\] \[?([\da-f.:]+?)\]?)?:(\d+) '
_INSISTS_ON_PPK = r'"{name}"[^:]*: +policy: \S*(PPK_INSIST)'
_ALGORITHMS = r'"{name}": +{kind} algorithm newest: (.*)'


def owner(conn_name: str) -> str:
    return conn_name.partition("/")[0]


def pairs(connection: model.SiteConnection) -> dict[str, model.Pair]:
    """Give the connection's pairs by the names of their conns."""
    rows, columns = (enumerate(side, 1) for side in connection.selectors)
    return {
        f"{connection.id}/{row}x{column}": (local, peer)
        for (row, local), (column, peer) in itertools.product(rows, columns)
    }


@dataclasses.dataclass(frozen=True)
class _Child:
    """pluto lists little more than its conn and its number."""

    name: str
    unique_id: str
    local: tuple[model.Network, ...]
    peer: tuple[model.Network, ...]
    is_ours: bool
    has_ports = has_pfs = False
    parent = ""


@dataclasses.dataclass(frozen=True)
class View:
    # The conns that have a child SA, such as <id> or, for a pair, <id>/1x2.
    names: frozenset[str]
    # The number and the conn of each child SA.
    listed: tuple[tuple[str, str], ...] = ()
    narrowed: _narrowing.Narrowed = dataclasses.field(default_factory=dict)
    # By its number, each SA's conn, and the bytes received and sent.
    traffic: Mapping[str, tuple[str, int, int]] = dataclasses.field(
        default_factory=dict, compare=False
    )

    @classmethod
    def read(
        cls, traffic_status: str, narrowed: _narrowing.Narrowed | None = None
    ) -> "View":
        listed = tuple(_CHILD.findall(traffic_status))
        traffic = {
            serial: (name, int(received), int(sent))
            for serial, name, _, received, sent in _TRAFFIC.findall(
                traffic_status
            )
        }
        names = frozenset(name for _, name in listed)
        return cls(names, listed, narrowed or {}, traffic)

    @property
    def up(self) -> frozenset[str]:
        return frozenset(map(owner, self.names))

    def missing(self, connection: model.SiteConnection) -> list[str]:
        if connection.id not in self.up:
            return [connection.id]
        return list(self._absent(connection))

    def gaps(self, connection: model.SiteConnection) -> tuple[model.Pair, ...]:
        return tuple(self._absent(connection).values())

    def children(self, connection: model.SiteConnection) -> list[_Child]:
        named = pairs(connection)
        # pluto gives the number 0 to the one subnet of a `leftsubnet`.
        if len(connection.selectors[0]) == 1:
            named |= {k.replace("/1x", "/0x"): v for k, v in named.items()}
        if len(connection.selectors[1]) == 1:
            named |= {f"{k[:-1]}0": v for k, v in named.items()}
        children = []
        for serial, name in self.listed:
            if owner(name) != connection.id:
                continue
            # A conn that is not named after a pair stands for all of them.
            local, peer = connection.selectors
            if name in named:
                local, peer = ((cidr,) for cidr in named[name])
            if cidr := self.narrowed.get((serial, "our")):
                local = (cidr,)
            if cidr := self.narrowed.get((serial, "peer")):
                peer = (cidr,)
            children.append(
                _Child(name, serial, local, peer, connection.initiates)
            )
        return children

    def _absent(
        self, connection: model.SiteConnection
    ) -> dict[str, model.Pair]:
        named = pairs(connection)
        if self.names.isdisjoint(named):
            # Transport mode and custom templates have no conn for each pair.
            return {}
        return {k: v for k, v in named.items() if k not in self.names}


def packets_by_sa(
    status: str, by_spi: Mapping[int, int]
) -> dict[str, tuple[int, int]]:
    """Give by its number the packets that each SA has received and sent."""
    return {
        serial: (by_spi.get(int(back, 16), 0), by_spi.get(int(out, 16), 0))
        for serial, out, back in _SPIS.findall(status)
    }


def inspect(
    connection: model.SiteConnection,
    traffic_status: str,
    status: str,
    packets: Mapping[int, int],
    now: float,
    narrowed: _narrowing.Narrowed | None = None,
) -> model.Inspection:
    """`packets` has the kernel's count for each SPI."""

    def search(pattern: str, **parts: str) -> tuple[str, ...]:
        found = re.search(pattern.format(**parts), status)
        return found.groups() if found else ()

    ike, children, counted = None, [], packets_by_sa(status, packets)
    listed = View.read(traffic_status, narrowed).children(connection)
    own = {child.unique_id: child for child in listed}
    for serial, name, added, received, sent in _TRAFFIC.findall(
        traffic_status
    ):
        if serial not in own:
            continue
        back, out = counted.get(serial, (0, 0))
        children.append(
            model.ChildFacts(
                own[serial].local,
                own[serial].peer,
                "".join(search(_ALGORITHMS, name=name, kind="(?:ESP|AH)")),
                _seconds(search(_STATE, serial=serial)),
                model.Traffic(int(received), int(sent), back, out),
            )
        )
        for parent in search(_PARENT, serial=serial) if not ike else ():
            age = max(int(now) - int(added), 0)
            ike = _ike(search, parent, age, connection.tunnel.peer)
    return model.Inspection(ike, tuple(children))


def _ike(
    search: Callable[..., tuple[str, ...]],
    serial: str,
    age: int,
    peer: model.Endpoint,
) -> model.IkeFacts | None:
    if not (found := search(_IKE_STATE, serial=serial)):
        return None
    # pluto gives the address only of a peer that has no fixed one.
    name, address, port = found
    return model.IkeFacts(
        "".join(search(_ALGORITHMS, name=name, kind=r"IKE\w*")),
        nat_traversal=port != "500",
        age=age,
        next_rekey=_seconds(search(_STATE, serial=serial)),
        peer_address=address or str(peer.address),
        peer_port=int(port),
        has_ppk=bool(search(_INSISTS_ON_PPK, name=name)),
    )


def _seconds(groups: tuple[str, ...]) -> int | None:
    return int(groups[0]) if groups else None
