"""Waiting for a condition, and for several jobs at once."""

from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import queue
import sys
import threading
import time
from typing import TypeVar

from tools.lab import errors

T = TypeVar("T")

_slowness = 1.0


def say(message: str) -> None:
    """Tell the user why things are taking a while."""
    # One write, so that the lines of several threads stay apart.
    sys.stderr.write(f"{message}\n")


@contextlib.contextmanager
def for_slow_host(factor: float) -> Iterator[None]:
    """Multiply every timeout of wait_until, for the length of the block."""
    global _slowness
    earlier, _slowness = _slowness, factor
    try:
        yield
    finally:
        _slowness = earlier


def wait_until(
    check: Callable[[], T | None],
    what: str,
    timeout: float = 30,
    interval: float = 0.1,
    ignore: tuple[type[Exception], ...] = (),
) -> T:
    """Return the first true result of `check`.

    `what` completes the sentence "waited 30 s for ...". An exception listed
    in `ignore` counts as a false result.
    """
    timeout *= _slowness
    deadline = time.monotonic() + timeout
    while True:
        try:
            result = check()
        except ignore as error:
            last = f"{type(error).__name__}: {error}"
        else:
            if result:
                return result
            last = repr(result)
        if time.monotonic() >= deadline:
            raise errors.TimedOut(
                f"waited {timeout:g} s for {what}; last result: {last}"
            )
        time.sleep(interval)


def together(*jobs: Callable[[], T]) -> list[T]:
    """Run jobs at once; return their results, or raise the first error.

    The threads are daemons, so that neither an error nor Ctrl-C has to wait
    for the other jobs.
    """
    results: dict[int, T] = {}
    outcomes: queue.SimpleQueue[BaseException | None] = queue.SimpleQueue()

    def run(index: int) -> None:
        try:
            results[index] = jobs[index]()
        except BaseException as error:
            outcomes.put(error)
        else:
            outcomes.put(None)

    for index in range(len(jobs)):
        threading.Thread(target=run, args=(index,), daemon=True).start()
    for _ in jobs:
        if error := outcomes.get():
            raise error
    return [results[index] for index in range(len(jobs))]
