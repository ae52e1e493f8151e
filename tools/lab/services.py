"""A program that runs in the background on a node."""

from collections.abc import Callable
from collections.abc import Mapping
from collections.abc import Sequence
import signal
from typing import Self

from tools.lab import errors
from tools.lab import nodes
from tools.lab import waiting

# The shell makes background jobs ignore some signals, which env undoes.
_LAUNCH = """
log=$1
shift
env --default-signal setsid "$@" </dev/null >>"$log" 2>&1 &
echo $!
"""
_START_SECONDS = 180


class Service:
    def __init__(
        self,
        node: nodes.Node,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str] | None = None,
        ready: Callable[[], object] = lambda: True,
    ) -> None:
        self.node = node
        self.name = name
        self.argv = list(argv)
        self.env = dict(env or {})
        # The id within the node. It also names the process group.
        self.pid: int | None = None
        self._ready = ready
        self._log = node.folder / f"{name}.log"

    @property
    def running(self) -> bool:
        return self.pid is not None and self.node.has_process(self.pid)

    def start(self, wait: bool = True) -> Self:
        """Start it unless it runs, and wait until it can do its work."""
        if not self.running:
            self._log.touch()
            log = f"{nodes.SHARED}/{self._log.name}"
            argv = ("sh", "-c", _LAUNCH, "sh", log, *self.argv)
            self.pid = int(self.node.run(*argv, env=self.env).stdout)
        if wait:
            waiting.wait_until(
                self._has_started, f"{self} to start", _START_SECONDS
            )
        return self

    def stop(self, timeout: float = 90) -> None:
        """Ask the main process to end, and wait until it has."""
        if self.running:
            self.signal(signal.SIGTERM)
            self._wait_for_exit(timeout)

    def kill(self) -> None:
        """Kill its process group. Daemons that it detached live on."""
        if self.running:
            self.signal(signal.SIGKILL, group=True)
            members = ("pgrep", "--pgroup", str(self.pid))
            waiting.wait_until(
                lambda: self.node.run(*members, check=False).returncode,
                f"{self} to end",
                interval=0.02,
            )

    def restart(self) -> None:
        self.stop()
        self.start()

    def signal(self, number: signal.Signals, group: bool = False) -> None:
        target = f"-{self.pid}" if group else str(self.pid)
        self.node.shell('kill -s "$1" -- "$2"', number.name, target)

    def log(self) -> str:
        """Everything that it has printed, across restarts."""
        return self._log.read_text(errors="replace")

    def delete_log(self) -> None:
        self._log.unlink(missing_ok=True)

    def _has_started(self) -> bool:
        if self._ready():
            return True
        if not self.running:
            tail = "\n".join(self.log().splitlines()[-30:])
            raise errors.LabError(f"{self} ended while starting:\n{tail}")
        return False

    def _wait_for_exit(self, timeout: float) -> None:
        waiting.wait_until(
            lambda: not self.running, f"{self} to end", timeout, 0.02
        )

    def __str__(self) -> str:
        return f"{self.name} on {self.node.name}"
