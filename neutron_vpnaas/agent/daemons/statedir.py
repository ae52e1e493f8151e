"""The private folder of each router's daemon."""

import contextlib
import functools
import json
import logging
import os
import pathlib
import secrets
import shutil
import socket
from typing import Any

from oslo_utils import uuidutils

from neutron_vpnaas.privileged import ipsec

LOG = logging.getLogger(__name__)

_SALT_BYTES = 32


class RouterFolder:
    def __init__(self, base: pathlib.Path, router_id: str) -> None:
        self.path = base / router_id
        # The daemon sees this one as its /run.
        self.run = self.path / "var" / "run"
        self.etc = self.path / "etc"
        self._salt = b""

    def create(self) -> None:
        self.path.mkdir(mode=0o700, parents=True, exist_ok=True)
        self._mark_base()
        # The daemon's socket gives root's powers, and upstream uses mode 0755.
        self.path.chmod(0o700)
        self.run.mkdir(parents=True, exist_ok=True)
        self.etc.mkdir(exist_ok=True)
        log = self.path / "log"
        if not os.access(log, os.W_OK):
            # With Libreswan, upstream makes root the owner of this folder.
            remove(log)
            log.mkdir()

    def salt(self) -> bytes:
        """Give a secret that stays the same for as long as the folder."""
        path = self.path / "salt"
        stored = read(path)
        if not self._salt and len(stored) == _SALT_BYTES:
            self._salt = stored
        self._salt = self._salt or secrets.token_bytes(_SALT_BYTES)
        if stored != self._salt:
            self.create()
            write(path, self._salt)
        return self._salt

    def remove(self) -> None:
        self._mark_base()
        remove(self.path)

    def _mark_base(self) -> None:
        if not (marker := self.path.with_name(ipsec.BASE_MARKER)).exists():
            # A full disk must not hold up the work that needs no marker.
            with contextlib.suppress(OSError):
                marker.touch()


class JsonFile:
    """An object that is kept for the next agent. An empty one has no file."""

    def __init__(self, path: pathlib.Path) -> None:
        self._path = path
        self._content = b"{}"

    def read(self, if_damaged: dict[str, Any] | None = None) -> dict[str, Any]:
        try:
            self._content = read(self._path) or b"{}"
            return dict(json.loads(self._content))
        except (OSError, ValueError, TypeError) as error:
            LOG.warning("%s is damaged: %s", self._path, type(error).__name__)
            return if_damaged or {}

    def write(self, state: dict[str, Any]) -> None:
        if (content := json.dumps(state).encode()) == self._content:
            return
        if state:
            write(self._path, content)
        else:
            self._path.unlink(missing_ok=True)
        self._content = content

    def save(self, state: dict[str, Any]) -> None:
        """A full disk must end no tunnel, so the next call tries again."""
        with contextlib.suppress(OSError):
            self.write(state)


def remove(folder: pathlib.Path) -> None:
    if not folder.exists():
        return
    try:
        shutil.rmtree(folder)
    except PermissionError:
        # pluto and upstream's agent leave folders here that belong to root.
        ipsec.remove_folder(str(folder))


def router_ids(base: pathlib.Path) -> set[str]:
    try:
        with os.scandir(base) as entries:
            names = [each.name for each in entries if each.is_dir()]
    except (FileNotFoundError, NotADirectoryError):
        return set()
    return set(filter(is_router_id, names))


# Each resync asks this about all of the host's routers.
@functools.lru_cache(maxsize=8192)
def is_router_id(text: str) -> bool:
    return bool(uuidutils.is_uuid_like(text))


def read(path: pathlib.Path) -> bytes:
    try:
        return path.read_bytes()
    except FileNotFoundError:
        return b""


def write(path: pathlib.Path, content: bytes, mode: int = 0o600) -> None:
    """Replace the file whole, or not at all."""
    draft = path.with_name(f"{path.name}.new")
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC
    try:
        with open(os.open(draft, flags, 0o600), "wb") as file:
            os.fchmod(file.fileno(), mode)
            file.write(content)
    except OSError as error:
        draft.unlink(missing_ok=True)
        # The error of a failed write does not name the file.
        raise OSError(error.errno, error.strerror, str(path)) from None
    draft.replace(path)


def connect(path: pathlib.Path, timeout: float) -> socket.socket:
    """Connect to a daemon's control socket."""
    # Going through the open folder lifts the 107-byte limit on the path.
    folder = os.open(path.parent, os.O_PATH)
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(timeout)
        connection.connect(f"/proc/self/fd/{folder}/{path.name}")
    except OSError:
        connection.close()
        raise
    finally:
        os.close(folder)
    return connection
