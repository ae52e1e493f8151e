"""The subnets to which IKEv1 peers have narrowed pluto's SAs.

pluto accepts such an answer, and goes on listing the subnets of its conn. Only
its log has the peer's. The log gets truncated, so a file keeps those lines.
"""

import contextlib
import ipaddress
import os
import pathlib
import re
import threading

from neutron_vpnaas import model
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.privileged import pluto

_LINE = re.compile(
    rb"Starting Pluto|#(\d+): (our|peer) client subnet returned doesn't "
    rb"match my proposal - us: ?\S+ vs them: ?(\S+)"
)
_MOST_KEPT = 4096
_KEPT_IN = "narrowed"

# The networks, by the number of the SA and by "our" or "peer".
Narrowed = dict[tuple[str, str], model.Network]


def is_about_narrowing(line: str) -> bool:
    return bool(_LINE.search(line.encode()))


class Narrowings:
    """Follows one pluto's log for narrowed SAs. Any thread may call it."""

    def __init__(self, folder: pathlib.Path) -> None:
        self._log, self._file = folder / pluto.LOG, folder / _KEPT_IN
        self._lock = threading.Lock()
        self._offset = 0
        self._saved = statedir.read(self._file)
        # The SA's number, the side and the network, by the line that has them.
        self._lines: dict[bytes, list[str]] = {}
        self._take(self._saved)

    def forget(self) -> None:
        """Start anew, as for a new daemon, which may have a new log."""
        with self._lock:
            self._offset, self._lines, self._saved = 0, {}, b""
            self._file.unlink(missing_ok=True)

    def read(self) -> Narrowed:
        with self._lock:
            self._take(self._new_lines())
            if (text := b"\n".join(self._lines)) != self._saved:
                # On a full disk, the next call tries again.
                with contextlib.suppress(OSError):
                    statedir.write(self._file, text)
                    self._saved = text
            found = {}
            for serial, side, cidr in self._lines.values():
                with contextlib.suppress(ValueError):
                    found[serial, side] = ipaddress.ip_network(cidr)
            return found

    def _take(self, text: bytes) -> None:
        for line in _LINE.finditer(text):
            if line[1]:
                self._lines[line[0]] = [g.decode() for g in line.groups()]
            else:
                self._lines = {}
        self._lines = dict(list(self._lines.items())[-_MOST_KEPT:])

    def _new_lines(self) -> bytes:
        # A daemon that has lost its log is about to be replaced.
        with (
            contextlib.suppress(FileNotFoundError),
            self._log.open("rb") as file,
        ):
            if os.fstat(file.fileno()).st_size < self._offset:
                self._offset = 0
            file.seek(self._offset)
            text = file.read()
            whole = text[: text.rfind(b"\n") + 1]
            self._offset += len(whole)
            return whole
        return b""
