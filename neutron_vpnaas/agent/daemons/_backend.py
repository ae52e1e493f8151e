"""What the manager needs from each way of driving an IKE daemon."""

import collections
from collections.abc import Callable
from collections.abc import Hashable
from collections.abc import Mapping
from collections.abc import Sequence
import contextlib
import dataclasses
from typing import TYPE_CHECKING
from typing import Any
from typing import Protocol

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.model import _coverage

if TYPE_CHECKING:
    from neutron_vpnaas.agent.daemons import process


class NoAnswer(protocols.Failure):
    """The daemon is dead or hung."""


class TimedOut(NoAnswer):
    """The daemon is hung, so another question would only waste more time."""


@dataclasses.dataclass(frozen=True)
class Digests:
    """The digests that identify one version of a connection."""

    # When these change, the connection is loaded again.
    config: frozenset[str]
    # When one of these goes, the SAs that it stands for are outdated. VICI
    # has one for each child SA, and the others have one for all SAs.
    sas: frozenset[str]


class Rendered(Protocol):
    @property
    def connection(self) -> model.SiteConnection: ...

    @property
    def digests(self) -> Digests: ...


class Child(_coverage.Selectors, Protocol):
    """An IPsec SA that carries traffic."""

    @property
    def name(self) -> str: ...

    @property
    def unique_id(self) -> str:
        """Give its number in the daemon. A newer SA has a higher one."""

    @property
    def parent(self) -> str:
        """Give the number of its IKE SA, if the daemon says."""

    @property
    def is_ours(self) -> bool:
        """Say whether we initiated its IKE SA. For pluto this is a guess."""

    @property
    def has_pfs(self) -> bool:
        """Say whether it is known to have made a key exchange of its own."""


# They are listed by connection id.
Children = Mapping[str, Sequence[Child]]


@dataclasses.dataclass(frozen=True)
class Count:
    """What an IPsec SA has carried so far, at the least."""

    # No other SA of this daemon has had this name.
    sa: str
    # It is empty in the last count of an SA, which is known by then.
    connection_id: str
    traffic: model.Traffic


# No more than these counts wait for a pass.
MOST_COUNTS = 20_000


def drain(counts: collections.deque[Count]) -> list[Count]:
    """Empty the queue, while another thread may be adding counts to it."""
    return [counts.popleft() for _ in range(len(counts))]


@dataclasses.dataclass(frozen=True)
class Changes:
    """What one pass has to change in the daemon. Sets hold connection ids."""

    outdated: frozenset[str]
    load: frozenset[str]
    reset: frozenset[str] = frozenset()
    # Their new SAs have yet to pass the check of PFS, so old ones must stay.
    unchecked: frozenset[str] = frozenset()
    # These are not to be loaded, as another key has its turn. Their SAs stay.
    unloaded: Sequence[Rendered] = ()
    # These cannot be loaded, as their secrets are lost. What runs may stay.
    incomplete: Sequence[model.SiteConnection] = ()


@dataclasses.dataclass(frozen=True)
class Kept:
    """The SAs that carry traffic although their settings are not loaded."""

    children: Children = dataclasses.field(default_factory=dict)
    # By connection id, when its first old SA ends, in Unix time.
    until: Mapping[str, float] = dataclasses.field(default_factory=dict)
    # The ids of the connections whose old SAs all have successors.
    replaced: frozenset[str] = frozenset()
    # The ids of those whose IKE SA is to give way to one with other timers.
    retimed: frozenset[str] = frozenset()
    # Those of `Changes.unloaded` that have an SA.
    up: Sequence[model.SiteConnection] = ()


def diff(wanted: Sequence[Rendered], loaded: Mapping[str, Digests]) -> Changes:
    new = {each.connection.id: each.digests for each in wanted}
    both = new.keys() & loaded.keys()
    valid = {id_ for id_ in both if loaded[id_].sas <= new[id_].sas}
    current = {id_ for id_ in both if loaded[id_].config == new[id_].config}
    return Changes(frozenset(loaded) - valid, frozenset(new) - current)


class Control(Protocol):
    """Drives one router's daemon. It takes its own backend's Rendered."""

    def session(self) -> contextlib.AbstractContextManager[None]:
        """Enclose each series of calls. Only `inspect` needs no session."""

    def launch(
        self, namespace: str, settings: bytes, wanted: Sequence[Any]
    ) -> None: ...

    def connect(self) -> object:
        """Return None if the daemon does not answer."""

    def attach(self) -> bool:
        """Listen to the daemon. Return False if it must be replaced."""

    def can_take(self, connections: Sequence[model.SiteConnection]) -> bool:
        """Say whether the daemon can be given these without a restart."""

    def fingerprint(self) -> object:
        """Give a value that changes with the conns, keys, SAs and counters.

        Give None if that would cost as much as a pass.
        """

    def loaded(self) -> Mapping[str, Digests]: ...

    def load(
        self, wanted: Sequence[Any], changes: Changes
    ) -> protocols.Outcome:
        """Make the changes, end outdated SAs, and say what is then up."""

    def children(self) -> Children:
        """Give the SAs that the last `load` has found."""

    def kept(self) -> Kept:
        """Give the other SAs that the last `load` has spared."""

    def take_counts(self) -> Sequence[Count]:
        """Give the SA counters read since the last call. This asks nothing."""

    def revoked(self) -> Sequence[model.Pair]:
        """Give the removed subnet pairs that old SAs would still carry."""

    def rekey(self, child: Child) -> None: ...

    def end_child(self, child: Child) -> None:
        """End this SA, and spare its IKE SA."""

    def initiator(self, rendered: Any) -> object: ...

    def initiate(self, initiators: Sequence[tuple[Any, Any]]) -> list[float]:
        """Ask each Rendered's initiator. Return the waits that they need."""

    def keep_only(
        self, ids: set[str], wanted: Callable[[], Sequence[Any]]
    ) -> None: ...

    def owner(self, name: str, /) -> str:
        """Give the id of the connection that a name in the log refers to."""

    def up(self) -> frozenset[str]: ...

    def inspect(self, connection: model.SiteConnection) -> model.Inspection:
        """Describe its SAs. Another thread may call this during a pass."""

    def close(self, is_hung: bool) -> None:
        """Prepare for the daemon to be stopped."""


class Backend(Protocol):
    name: str
    # The path of the daemon's log within a router's folder.
    log: str
    rules: Sequence[ike_events.Rule]
    # Whether the daemon's own files hold the keys.
    has_keys_on_disk: bool
    # Whether the daemon flushes the kernel's IPsec policies when it starts.
    flushes_policies: bool
    # Whether an SA can stay when its settings are unloaded.
    keeps_old_sas: bool

    @property
    def capabilities(self) -> frozenset[str]: ...

    def start(self, wake: protocols.Wake) -> None: ...

    def find(self) -> str:
        """Name the daemon and its version, or raise Failure."""

    def settings(self) -> str:
        """Give the settings that only a restart can change."""

    def key_scope(self, connection: model.SiteConnection) -> Hashable: ...

    def clashes(
        self, ranked: Sequence[model.SiteConnection]
    ) -> Mapping[str, str]:
        """Refuse those whose certificates cannot be beside earlier ones."""

    def rekeys_with_pfs(self, connection: model.SiteConnection) -> bool:
        """Say whether the daemon's first rekey offers the policy's PFS."""

    def render(
        self, connection: model.SiteConnection, salt: bytes
    ) -> Rendered | str:
        """Return the reason instead, if the daemon cannot run it."""

    def share(self, wanted: Sequence[Any]) -> Sequence[Any]:
        """Adjust the Rendered that are to share an IKE SA."""

    def control(
        self, daemon: "process.Process", events: ike_events.EventLog
    ) -> Control: ...
