"""How the commands end when they cannot go on."""

from collections.abc import Iterator
import contextlib
import signal
import sys

from tools.lab import errors
from tools.lab import waiting


@contextlib.contextmanager
def without_traceback() -> Iterator[None]:
    try:
        yield
    except errors.LabError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        waiting.say("\nInterrupted.")
        sys.exit(128 + signal.SIGINT)
