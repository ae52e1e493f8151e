"""Folders that take long to build, kept between labs."""

from collections.abc import Callable
import fcntl
import hashlib
import json
import os
from pathlib import Path
import shutil
import time
from typing import IO

from tools.lab import waiting

FOLDER = Path("/var/cache/neutron-vpnaas-lab")
_KEPT_UNUSED_SECONDS = 14 * 24 * 3600


def lock(name: str, busy_message: str | None = None) -> IO[str]:
    """Take a machine-wide lock, which lasts until the file is closed."""
    folder = FOLDER / "locks"
    folder.mkdir(parents=True, exist_ok=True)
    file = (folder / name).open("a+")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        if busy_message:
            waiting.say(busy_message)
        fcntl.flock(file, fcntl.LOCK_EX)
    return file


def entry(name: str, inputs: object, build: Callable[[Path], None]) -> Path:
    """Return the folder built from `inputs`, building it if need be.

    `build` fills an empty folder of the same name in another place, which
    moves into the cache only when it is complete.
    """
    digest = hashlib.sha256(json.dumps(inputs, sort_keys=True).encode())
    folder = FOLDER / "entries" / f"{name}-{digest.hexdigest()[:10]}"
    with lock(name):
        if not folder.exists():
            draft = _empty_drafts(name) / folder.name
            draft.mkdir()
            build(draft)
            folder.parent.mkdir(exist_ok=True)
            draft.rename(folder)
        os.utime(folder)
    return folder


def prune() -> None:
    """Delete the entries that no lab has asked for in two weeks."""
    for folder in FOLDER.glob("entries/*"):
        if time.time() - folder.stat().st_mtime > _KEPT_UNUSED_SECONDS:
            name = folder.name.rpartition("-")[0]
            with lock(name):
                # Moved first, so that no half-deleted entry can be found.
                folder.rename(_empty_drafts(name) / folder.name)
                _empty_drafts(name)


def _empty_drafts(name: str) -> Path:
    folder = FOLDER / "drafts" / name
    if folder.exists():
        shutil.rmtree(folder)
    folder.mkdir(parents=True)
    return folder
