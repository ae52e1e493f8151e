"""Telling this code from that of any other release or commit."""

import functools
import hashlib
import pathlib


@functools.cache
def digest() -> str:
    """Call this at start, before an upgrade can replace the files."""
    found = hashlib.sha256()
    for path in sorted(pathlib.Path(__file__).parent.rglob("*.py")):
        found.update(path.read_bytes())
    return found.hexdigest()
