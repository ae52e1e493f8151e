"""Keeping a crowd of calls within the pool of database connections.

The RPC server has many more threads than that pool has connections. A further
connection is opened for a single transaction, which costs more than a call.
So a server that had fallen behind would get slower, and never catch up.
"""

from collections.abc import Iterator
import contextlib
import threading

# A call waits no longer for its turn, since those before it may be stuck.
_PATIENCE = 5.0


class Turns:
    def __init__(self, at_once: int, patience: float = _PATIENCE) -> None:
        """Like the size of the pool, `at_once` is 0 for no limit."""
        self._free = threading.Semaphore(at_once)
        self._patience = patience if at_once else 0

    @contextlib.contextmanager
    def take(self) -> Iterator[None]:
        has_turn = self._free.acquire(timeout=self._patience)
        try:
            yield
        finally:
            if has_turn:
                self._free.release()
