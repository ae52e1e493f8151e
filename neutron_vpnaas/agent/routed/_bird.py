"""One router's BIRD, which is started, adopted and replaced as charon is."""

from collections.abc import Iterator
import contextlib
import functools
import stat

from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import process
from neutron_vpnaas.agent.daemons import statedir
from neutron_vpnaas.agent.routed import _bird_control
from neutron_vpnaas.agent.routed import _bird_events
from neutron_vpnaas.agent.routed import _bird_replies
from neutron_vpnaas.privileged import bird

Sessions = dict[str, _bird_replies.Session]

_NOT_LISTENING = (FileNotFoundError, ConnectionError, PermissionError)


class Bird:
    def __init__(
        self, folder: statedir.RouterFolder, watcher: _bird_events.Watcher
    ) -> None:
        self._folder, self._watcher = folder, watcher
        self._id = folder.path.name
        self._process = process.Process(folder, "BIRD", bird.LOG)
        # This file exists from before BIRD's start until after its stop.
        self._settings = folder.run / bird.SETTINGS
        self._socket = folder.run / bird.SOCKET
        # The settings that this agent has seen BIRD accept.
        self._loaded = ""
        # The number of passes in a row that BIRD has left unanswered.
        self._misses = 0

    def run(self, namespace: str, settings: str) -> Sessions:
        """Have BIRD run with these settings, and list its sessions."""
        with _failures.as_failure("BIRD"):
            was_here = self._settings.exists() and self._process.is_current(
                namespace, b""
            )
            misses, self._misses = self._misses + 1, 0
            if was_here:
                try:
                    return self._converge(settings)
                except _NOT_LISTENING:
                    pass
                except (TimeoutError, BlockingIOError):
                    if misses < process.HUNG_AFTER:
                        self._misses = misses
                        raise protocols.Failure(
                            "BIRD does not answer"
                        ) from None
            self._restart(namespace, settings, recovers=was_here)
            return self._converge(settings)

    @contextlib.contextmanager
    def control(self) -> Iterator[_bird_control.Control]:
        """Give a connection of its own, so this may overlap a pass."""
        with contextlib.closing(_bird_control.Control(self._socket)) as opened:
            yield opened

    def tell(self, command: str) -> None:
        with self.control() as control:
            control.ask(command)

    def ask_again_for_routes(self, session_name: str) -> None:
        """BIRD has forgotten the routes that it ignored at its limit."""
        # A peer without route refresh cannot be asked.
        with contextlib.suppress(protocols.Failure):
            self.tell(f"reload in {session_name}")

    def stop(self) -> None:
        self._watcher.forget(self._id)
        if self._settings.exists():
            with _failures.as_failure("cannot stop BIRD"):
                self._process.stop()
                self._settings.unlink()
        self._loaded = ""

    def _converge(self, settings: str) -> Sessions:
        self._watcher.watch(self._id, self._socket)
        with self.control() as control:
            if settings != self._loaded:
                before = _sessions(control)
                self._write(settings)
                control.ask("configure")
                self._loaded = settings
                # New settings lift each limit, but restore no ignored route.
                for name, session in before.items():
                    if session.is_at_limit:
                        self.ask_again_for_routes(name)
            return _sessions(control)

    def _restart(self, namespace: str, settings: str, recovers: bool) -> None:
        self._watcher.forget(self._id)
        self._write(settings)
        launch = functools.partial(
            bird.start, str(self._folder.path), namespace, recovers
        )
        self._process.restart(namespace, b"", launch, self._answers)
        self._loaded = settings

    def _write(self, settings: str) -> None:
        """Let BIRD's user in. The router's folder keeps all others out."""
        self._folder.create()
        self._folder.run.chmod(0o755)
        self._socket.parent.mkdir(exist_ok=True)
        # The socket gets the agent's group, although BIRD is not in it.
        self._socket.parent.chmod(0o777 | stat.S_ISGID)
        statedir.write(self._settings, settings.encode(), mode=0o644)

    def _answers(self) -> bool | None:
        with contextlib.suppress(*_NOT_LISTENING), self.control():
            return True
        return None


def _sessions(control: _bird_control.Control) -> Sessions:
    return _bird_replies.sessions(control.ask("show protocols all"))
