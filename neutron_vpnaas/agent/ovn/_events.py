"""Reacting to any change of an OVSDB table."""

from collections.abc import Callable
from collections.abc import Iterable
from typing import Any

from ovsdbapp.backend.ovs_idl import event


def watch(api: Any, tables: Iterable[str], react: Callable[[], None]) -> None:
    api.idl.events.watch_events(_RowChanged(each, react) for each in tables)


class _RowChanged(event.RowEvent):
    def __init__(self, table: str, react: Callable[[], None]) -> None:
        changes = (self.ROW_CREATE, self.ROW_UPDATE, self.ROW_DELETE)
        super().__init__(changes, table, None)
        self._react = react

    @property
    def key(self) -> object:
        """Tell the events apart, since the handler keeps one of each key."""
        return super().key, self._react

    def run(self, event: str, row: Any, old: Any) -> None:
        self._react()
