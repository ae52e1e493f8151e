"""Reading the files that users name."""

import pathlib
import sys

import charset_normalizer
from osc_lib import exceptions

_MAX_BYTES = 2**20


def read(name: str, what: str) -> bytes:
    """Read the file, or standard input for "-"."""
    try:
        if name == "-":
            data = sys.stdin.buffer.read(_MAX_BYTES + 1)
        else:
            with pathlib.Path(name).expanduser().open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise unreadable(name, what, error.strerror) from None
    if len(data) > _MAX_BYTES:
        raise unreadable(name, what, "it is larger than 1 MiB")
    return data


def as_text(data: bytes) -> str:
    """Decode it, whatever encoding it was saved in. Binary data gives ""."""
    return str(charset_normalizer.from_bytes(data).best() or "")


def unreadable(name: str, what: str, why: object) -> exceptions.CommandError:
    return exceptions.CommandError(f"Cannot read {what} from {name}: {why}")
