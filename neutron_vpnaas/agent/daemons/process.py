"""The life of one router's IKE daemon, of whichever kind."""

from collections.abc import Callable
import logging
import pathlib
import time
from typing import TypeVar

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces

LOG = logging.getLogger(__name__)

T = TypeVar("T")

_START_TIMEOUT = 20.0
# A daemon that dies younger than this is restarted ever more slowly.
_STEADY_AFTER = 30.0


class Process:
    def __init__(
        self, folder: statedir.RouterFolder, name: str, log: str
    ) -> None:
        self.folder = folder
        self.log = folder.path / log
        self._name = name
        self._stamp = folder.path / "started-with"
        self._restarts = backoff.Backoff(first=0.25, cap=30)
        self._started_at = self._next_start = float("-inf")

    def is_current(self, namespace: str, settings: bytes) -> bool:
        """Whether the last start was in this namespace, with these."""
        return statedir.read(self._stamp) == _stamp(namespace, settings)

    def restart(
        self,
        namespace: str,
        settings: bytes,
        launch: Callable[[], None],
        probe: Callable[[], T | None],
    ) -> T:
        """Return the first answer that `probe` gets from the new daemon."""
        now = time.monotonic()
        if now < self._next_start:
            raise protocols.Failure(
                f"{self._name} keeps dying; see {self.log}"
            )
        if now - self._started_at > _STEADY_AFTER:
            self._restarts.reset()
        self._started_at = now
        self._next_start = now + self._restarts.next_delay()
        self.folder.create()
        self.stop()
        statedir.write(self._stamp, _stamp(namespace, settings))
        # charon gives it to root. The folder keeps others out.
        statedir.write(self.log, b"", mode=0o666)
        try:
            launch()
        except privileged.Error as error:
            raise protocols.Failure(
                f"cannot start {self._name}: {error}"
            ) from None
        deadline = time.monotonic() + _START_TIMEOUT
        while (answer := probe()) is None:
            if time.monotonic() > deadline:
                raise protocols.Failure(
                    f"{self._name} does not answer. It said: "
                    f"{last_lines(self.log)[-5:]}"
                )
            time.sleep(0.01)
        LOG.info("Router %s: started %s", self.folder.path.name, self._name)
        return answer

    def is_running(self) -> bool:
        return bool(ipsec.has_daemon(str(self.folder.path)))

    def stop(self) -> None:
        ipsec.stop_daemon(str(self.folder.path))


def last_lines(log: pathlib.Path) -> list[str]:
    return statedir.read(log)[-4000:].decode(errors="replace").splitlines()


def _stamp(namespace: str, settings: bytes) -> bytes:
    # A namespace that was deleted and made anew has another inode, and a
    # daemon left in the old one reaches nobody.
    inode = namespaces.path(namespace).stat().st_ino
    return settings + f"# For {namespace}, inode {inode}.\n".encode()
