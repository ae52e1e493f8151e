"""The life of one router's IKE daemon, of whichever kind."""

from collections.abc import Callable
import logging
import pathlib
import re
import time
from typing import TypeVar

from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.daemons.files import templating
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces

LOG = logging.getLogger(__name__)

T = TypeVar("T")

# A daemon that leaves this many passes in a row unanswered is replaced.
HUNG_AFTER = 2
_START_TIMEOUT = 20.0
_LIFE_CHECK_INTERVAL = 2.0
_ROOM_TO_START = 64 << 10
# A daemon that dies younger than this is restarted ever more slowly.
_STEADY_AFTER = 30.0
# This matches the end of the file started-with, which names the namespace and
# its inode. It may share a line with the last setting.
_TRAILER = re.compile(rb"# For ([\w-]+), inode (\d+)\.\n\Z")


class Process:
    def __init__(
        self, folder: statedir.RouterFolder, name: str, log: str
    ) -> None:
        self.folder = folder
        self.log = folder.path / log
        self._name = name
        self._stamp = folder.path / "started-with"
        self._known_stamp = b""
        self._restarts = backoff.Backoff(first=0.25, cap=30)
        self._started_at = self._next_start = float("-inf")

    def is_current(self, namespace: str, settings: bytes) -> bool:
        """Say whether the last start had this namespace and these settings."""
        stored = statedir.read(self._stamp)
        self._known_stamp = self._known_stamp or stored
        if stored != self._known_stamp:
            # Repair a damaged stamp, rather than restart a working daemon.
            self.folder.create()
            statedir.write(self._stamp, self._known_stamp)
        known, wanted = self._known_stamp, _stamp(namespace, settings)
        return known == wanted or _meaning(known) == _meaning(wanted)

    def namespace(self) -> str | None:
        """Name the namespace in which the daemon was last started."""
        stamp = self._known_stamp or statedir.read(self._stamp)
        found = _TRAILER.search(stamp)
        return found[1].decode() if found else None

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
            raise _failures.TooSoon(
                f"{self._name} keeps dying; see {self.log}",
                self._next_start - now,
            )
        if now - self._started_at > _STEADY_AFTER:
            self._restarts.reset()
        self._started_at = now
        self._next_start = now + self._restarts.next_delay()
        self.folder.create()
        # The old daemon may have tunnels, so check for disk space first.
        trial = self.log.with_name("trial")
        statedir.write(trial, bytes(_ROOM_TO_START))
        trial.unlink()
        self.stop()
        self._known_stamp = _stamp(namespace, settings)
        statedir.write(self._stamp, self._known_stamp)
        # charon makes root the log's owner, and the agent must still empty
        # it. The router's folder keeps other users out.
        statedir.write(self.log, b"", mode=0o666)
        with _failures.as_failure(f"cannot start {self._name}"):
            launch()
        launched = next_check = time.monotonic()
        while (answer := probe()) is None:
            now = time.monotonic()
            has_died = False
            if now > next_check + _LIFE_CHECK_INTERVAL:
                next_check, has_died = now, not self.is_running()
            if has_died or now > launched + _START_TIMEOUT:
                raise protocols.Failure(
                    f"{self._name} did not start. It said: "
                    f"{last_lines(self.log)[-5:]}"
                )
            time.sleep(min(0.002 + (now - launched) / 50, 0.05))
        LOG.info("Router %s: started %s", self.folder.path.name, self._name)
        return answer

    def is_running(self) -> bool:
        return bool(ipsec.has_daemon(str(self.folder.path)))

    def stop(self) -> None:
        ipsec.stop_daemon(str(self.folder.path))

    def cut_off(self, why: object) -> None:
        """Stop the daemon, and end the SAs that it may leave in the kernel."""
        LOG.warning(
            "Router %s: stopping %s, so that a connection ends: %s",
            self.folder.path.name,
            self._name,
            why,
        )
        self.stop()
        namespace = self.namespace()
        if namespace and namespaces.path(namespace).exists():
            ipsec.flush_daemon_state(namespace)


def last_lines(log: pathlib.Path) -> list[str]:
    return statedir.read(log)[-4000:].decode(errors="replace").splitlines()


def _meaning(stamp: bytes) -> tuple[object, ...]:
    """Leave out the comments of a stamp, but not its trailer."""
    settings, *place = _TRAILER.split(stamp)
    return templating.essence(settings.decode(errors="replace")), *place


def _stamp(namespace: str, settings: bytes) -> bytes:
    # A namespace that was deleted and made anew has another inode, and a
    # daemon left in the old one reaches nobody.
    inode = namespaces.path(namespace).stat().st_ino
    return settings + f"# For {namespace}, inode {inode}.\n".encode()
