"""A set of nodes with one life: they end when their owner does."""

import os
from pathlib import Path
import subprocess
import tempfile
import threading
from types import TracebackType
from typing import Self

from tools.lab import cache
from tools.lab import errors
from tools.lab import machine
from tools.lab import nodes
from tools.lab import roots
from tools.lab import sandbox
from tools.lab import venvs
from tools.lab import waiting

_LOCK = "lab"
_KEPT = cache.FOLDER / "kept"


class Lab:
    """Use it in a `with` block, or call `open` and `close`."""

    folder: Path

    def __init__(self) -> None:
        self.nodes: dict[str, nodes.Node] = {}
        self._is_open = False
        # Threads that are booting nodes may outlast an interrupted owner.
        self._changing = threading.Lock()
        self._kept = False
        self._logs_kept = False

    def open(self) -> Self:
        """Wait until no other lab runs on this machine."""
        machine.check()
        busy = "Another lab is running on this machine; waiting for it to end"
        if kept_folder():
            busy += " (or run: tools/demo stop)"
        with cache.lock(_LOCK, busy) as lock:
            cache.prune()
            _KEPT.unlink(missing_ok=True)
            # Not TMPDIR: the path of a socket in it must stay short.
            self.folder = Path(tempfile.mkdtemp(prefix="vpnlab-", dir="/tmp"))
            self._lifeline, held = os.pipe()
            watched, self._presence = os.pipe()
            script = Path(__file__).with_name("janitor.sh")
            self._janitor = subprocess.Popen(
                ["bash", script, self.folder, str(held), str(watched)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                pass_fds=(held, watched, lock.fileno()),
                start_new_session=True,
                env=sandbox.ENVIRONMENT,
                cwd="/",
                text=True,
            )
            os.close(held)
            os.close(watched)
        self._is_open = True
        return self

    def add_node(
        self,
        name: str,
        venv: venvs.Venv | None = None,
        root: Path | None = None,
    ) -> nodes.Node:
        """Boot a node, with the programs of `venv` first on its PATH."""
        folder = self.folder / name
        root = root or roots.full()
        binds = [
            sandbox.Bind(folder, nodes.SHARED, "rw"),
            sandbox.Bind(root.parent, venvs.ENTRIES),
            sandbox.Bind(venvs.CHECKOUT, venvs.SOURCE),
        ]
        node = nodes.Node(name, folder, venv)
        with self._changing:
            if not self._is_open:
                raise errors.LabError("The lab is not open")
            folder.mkdir(exist_ok=True)
            node.boot(root, binds, self._lifeline, self._presence)
            self.nodes[name] = node
        return node

    def log_tails(self, *services: str) -> dict[str, str]:
        """The end of these services' logs, by "node/service"."""
        return {
            f"{log.parent.name}/{log.stem}": "\n".join(
                log.read_text(errors="replace").splitlines()[-25:]
            )
            for log in sorted(self.folder.glob("*/*.log"))
            if log.stem in services
        }

    def keep_logs(self) -> None:
        """Leave the folder in place when the lab ends."""
        if not self._logs_kept:
            self._logs_kept = True
            self._order("logs")
            waiting.say(f"The lab's logs are kept in {self.folder}")

    def keep(self, seconds: int) -> None:
        """Let the lab outlive its owner by so long, or until `stop_kept`."""
        self._kept = True
        _KEPT.write_text(str(self.folder))
        self._order(f"keep {seconds}")

    def close(self) -> None:
        with self._changing:
            if not self._is_open:
                return
            self._is_open = False
        os.close(self._lifeline)
        os.close(self._presence)
        assert self._janitor.stdin
        self._janitor.stdin.close()
        if not self._kept:
            self._janitor.wait()
            for node in self.nodes.values():
                node.wait_until_gone()

    def _order(self, line: str) -> None:
        print(line, file=self._janitor.stdin, flush=True)

    def __enter__(self) -> Self:
        return self.open()

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if isinstance(error, Exception) and self.nodes:
            self.keep_logs()
        self.close()


def kept_folder() -> Path | None:
    """The folder of the lab that was kept, while that lab runs."""
    try:
        folder = Path(_KEPT.read_text())
    except FileNotFoundError:
        return None
    return folder if nodes.running_in(folder) else None


def stop_kept() -> bool:
    """End the lab that was kept. Returns whether there was one."""
    folder = kept_folder()
    if folder:
        (folder / "stop").touch()
        waiting.wait_until(lambda: not folder.exists(), "the lab to stop")
    return folder is not None
