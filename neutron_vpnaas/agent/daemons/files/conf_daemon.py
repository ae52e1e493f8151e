"""What each daemon that reads an ipsec.conf must provide."""

from collections.abc import Mapping
from collections.abc import Sequence
from collections.abc import Set
import dataclasses
import re
from typing import Any
from typing import Protocol
from typing import runtime_checkable

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons import statedir

Connections = Sequence[model.SiteConnection]


@dataclasses.dataclass(frozen=True)
class Place:
    folder: statedir.RouterFolder
    namespace: str


class View(Protocol):
    """What a daemon said of its SAs."""

    @property
    def up(self) -> frozenset[str]: ...

    def missing(self, connection: model.SiteConnection) -> Sequence[str]:
        """Name the conns to initiate for the pairs that are down."""

    def gaps(self, connection: model.SiteConnection) -> Sequence[model.Pair]:
        """Give the pairs that are down, of a connection that is up."""

    def children(
        self, connection: model.SiteConnection
    ) -> Sequence[_backend.Child]: ...


class Backend(Protocol):
    name: str
    # The log's path in a router's folder, and the lines that need a pass.
    log: str
    news: re.Pattern[str]
    rules: Sequence[ike_events.Rule]

    def read_line(self, text: str) -> ike_events.Line | None: ...

    def keep_line(self, folder: statedir.RouterFolder, text: str) -> None:
        """Note what only this line says, before the log is truncated."""

    def owner(self, conn_name: str) -> str: ...

    def find(self) -> str:
        """Name the daemon and its version, or raise Failure."""

    def settings(self) -> str:
        """Give the settings that only a restart can change."""

    def key_scope(self, connection: model.SiteConnection) -> object: ...

    def rekeys_with_pfs(self, connection: model.SiteConnection) -> bool:
        """Say whether the daemon's first rekey offers the policy's PFS."""

    def describe(self, connection: model.SiteConnection) -> str:
        """Give its text in the daemon's files, or raise Failure."""

    def launch(self, place: Place, connections: Connections) -> None: ...

    def look(self, place: Place) -> View | None:
        """Give None if the daemon does not answer."""

    def change(
        self,
        place: Place,
        connections: Connections,
        outdated: Set[str],
        new: Set[str],
    ) -> Mapping[str, str]:
        """End what is outdated and load what is new; return the refusals."""

    def end_sas(self, place: Place, ids: Set[str]) -> None: ...

    def rekey(self, place: Place, child: _backend.Child) -> None: ...

    def end_child(self, place: Place, child: _backend.Child) -> None: ...

    def initiate(self, place: Place, names: Sequence[str]) -> None: ...

    def inspect(
        self, place: Place, connection: model.SiteConnection
    ) -> model.Inspection:
        """Raise Failure if the daemon does not answer."""


@runtime_checkable
class TakesCertificates(Protocol):
    """A Backend that has more than pre-shared keys."""

    capabilities: frozenset[str]

    def clashes(self, ranked: Connections) -> Mapping[str, str]: ...

    def can_take(self, place: Place, connections: Connections) -> bool:
        """Say whether the daemon can be given these without a restart."""

    def load_certificates(
        self, place: Place, connections: Connections
    ) -> None:
        """Every pass calls it, since a renewal changes no conn."""


@runtime_checkable
class Counts(Protocol):
    """A Backend that can tell the traffic of each SA."""

    def counts(self, place: Place, view: Any) -> Sequence[_backend.Count]: ...

    def last_count(self, text: str) -> _backend.Count | None:
        """Read the line of the log that tells of an SA's end."""
