"""The private folder of each router's daemon."""

import os
import pathlib
import secrets
import shutil

from oslo_utils import uuidutils

from neutron_vpnaas.privileged import ipsec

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
        # The daemon's socket is as good as root. Upstream leaves 0755 here.
        self.path.chmod(0o700)
        self.run.mkdir(parents=True, exist_ok=True)
        self.etc.mkdir(exist_ok=True)
        log = self.path / "log"
        if not os.access(log, os.W_OK):
            # Upstream gives it to root, for Libreswan.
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
            write(path, self._salt)
        return self._salt

    def remove(self) -> None:
        remove(self.path)


def remove(folder: pathlib.Path) -> None:
    if not folder.exists():
        return
    try:
        shutil.rmtree(folder)
    except PermissionError:
        # pluto and upstream's agent leave folders here that belong to root.
        ipsec.remove_folder(str(folder))


def router_ids(base: pathlib.Path) -> set[str]:
    return {
        path.name
        for path in base.glob("*/")
        if uuidutils.is_uuid_like(path.name)
    }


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
        # A failed write does not say where.
        raise OSError(error.errno, error.strerror, str(path)) from None
    draft.replace(path)
