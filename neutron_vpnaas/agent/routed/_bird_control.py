"""A connection to BIRD's control socket."""

import pathlib

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import statedir

_TIMEOUT = 3.0
_CODE_LENGTH = 4
# The codes of BIRD's errors begin with these.
_ERRORS = ("8", "9")


class Control:
    def __init__(self, path: pathlib.Path) -> None:
        self.socket = statedir.connect(path, _TIMEOUT)
        self._lines = self.socket.makefile(encoding="ascii", errors="replace")
        try:
            self._reply()
        except BaseException:
            self.close()
            raise

    def ask(self, command: str) -> list[str]:
        """Give the lines of the reply, without their codes."""
        self.socket.sendall(f"{command}\n".encode())
        return self._reply()

    def close(self) -> None:
        self._lines.close()
        self.socket.close()

    def _reply(self) -> list[str]:
        found = []
        for whole in self._lines:
            line = whole.rstrip("\n")
            if not line[:_CODE_LENGTH].isdigit():
                # A line that goes on under the last code begins with a space.
                found.append(line[1:])
                continue
            found.append(line[_CODE_LENGTH + 1 :])
            if line[_CODE_LENGTH : _CODE_LENGTH + 1] != "-":
                if line.startswith(_ERRORS):
                    raise protocols.Failure(f"BIRD said: {found[-1]}")
                return found
        raise ConnectionResetError("BIRD went away")
