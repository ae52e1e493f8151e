"""Running totals of each connection's traffic, from the counters of its SAs.

The totals are saved together with the counters that they include. So the next
agent adds only what an SA has carried since, whenever this one has died.
"""

from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Mapping
import dataclasses
import operator
import pathlib
import secrets
import time
from typing import Any

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons import statedir

# What is gone is remembered for these seconds, as its last count may be late.
REMEMBERED_FOR = 300.0


@dataclasses.dataclass
class _Entry:
    """The counters of one connection, or of one SA."""

    # For a connection this is its epoch, and for an SA its connection's id.
    label: str
    numbers: tuple[int, ...] = (0, 0, 0, 0)
    seen_at: float = dataclasses.field(
        default_factory=lambda: time.monotonic()
    )


class Totals:
    """Adds up the traffic of one router's connections."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._file = statedir.JsonFile(folder / "usage.json")
        state = self._file.read()
        try:
            self._connections, self._sas = (
                _entries(state[name]) for name in ("connections", "sas")
            )
        except (KeyError, TypeError, ValueError, AttributeError):
            self._connections, self._sas = {}, {}
        # Without a record, the SAs that we adopt may have been counted before.
        self._is_adopting = not self._connections
        # It is replaced whole, so another thread may read it.
        self.usage: Mapping[str, model.Usage] = {}

    def daemon_starts(self) -> None:
        """A new daemon may give its SAs the names of earlier ones."""
        self._sas, self._is_adopting = {}, False
        self._save()

    def add(self, counts: Iterable[_backend.Count]) -> None:
        self._add(counts)
        self._save()

    def end_pass(
        self, ids: Collection[str], counts: Iterable[_backend.Count]
    ) -> None:
        """Add the counts of all live SAs, and forget what has long been gone.

        `ids` names all of the router's connections.
        """
        now = time.monotonic()
        for id_ in ids:
            if id_ not in self._connections:
                self._connections[id_] = _Entry(secrets.token_hex(8))
            self._connections[id_].seen_at = now
        self._add(counts)
        self._is_adopting = False
        self._connections, self._sas = (
            {k: v for k, v in each.items() if now < v.seen_at + REMEMBERED_FOR}
            for each in (self._connections, self._sas)
        )
        self._save()

    def _add(self, counts: Iterable[_backend.Count]) -> None:
        for count in counts:
            numbers = _numbers(count.traffic)
            if count.connection_id and count.sa not in self._sas:
                self._sas[count.sa] = _Entry(count.connection_id)
                if self._is_adopting:
                    self._sas[count.sa].numbers = numbers
            if not (sa := self._sas.get(count.sa)):
                continue
            # A count may be older than the last one, or rounded down.
            numbers = tuple(map(max, numbers, sa.numbers))
            sa.label = count.connection_id or sa.label
            if total := self._connections.get(sa.label):
                growth = map(operator.sub, numbers, sa.numbers)
                total.numbers = tuple(map(operator.add, total.numbers, growth))
            sa.numbers, sa.seen_at = numbers, time.monotonic()

    def _save(self) -> None:
        parts = {"connections": self._connections, "sas": self._sas}
        self._file.save(
            {
                name: {k: [v.label, v.numbers] for k, v in entries.items()}
                for name, entries in parts.items()
                if self._connections
            }
        )
        self.usage = {
            id_: model.Usage(each.label, model.Traffic(*each.numbers))
            for id_, each in self._connections.items()
        }


_numbers = operator.attrgetter(
    *(field.name for field in dataclasses.fields(model.Traffic))
)


def _entries(saved: Any) -> dict[str, _Entry]:
    return {
        name: _Entry(str(label), _numbers(model.Traffic(*map(int, numbers))))
        for name, (label, numbers) in saved.items()
    }
