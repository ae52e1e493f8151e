"""A node: a machine made of namespaces, with a throw-away file system."""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
import os
from pathlib import Path
import shlex
import signal
import subprocess
import textwrap

from tools.lab import errors
from tools.lab import sandbox
from tools.lab import venvs

# The node's one folder that the host sees too: logs and sockets.
SHARED = "/lab"

# Process 1 reaps orphans, as bash does while it reads, until the lifeline on
# its standard input closes. The kernel then kills the rest of the node.
_INIT = """
hostname "$1"
printf '127.0.0.1 localhost %s\\n::1 localhost\\n' "$1" > /etc/hosts
echo 'nameserver 127.0.0.1' > /etc/resolv.conf
printf 'Defaults secure_path="%s"\\n' "$2" > /etc/sudoers.d/lab
mkdir /run/netns /run/openvswitch /run/ovn
ip link set lo up
echo "$HOST_PID" | tee /lab/pid
exec >&- 2>&-
read -r
"""
# Open vSwitch in user space forwards packets as it reads them, so a sender
# must fill in its own checksums.
_BRING_UP = """
device=$1
shift
ethtool --offload "$device" tx off
ip link set dev "$device" up
for address; do
    [[ $address == *:* ]] && flags=nodad || flags=
    ip address add "$address" dev "$device" $flags
done
"""


class Node:
    def __init__(
        self, name: str, folder: Path, venv: venvs.Venv | None = None
    ) -> None:
        self.name = name
        self.folder = folder
        self.venv = venv
        self.pid = 0
        self._environment = dict(sandbox.ENVIRONMENT)

    def boot(
        self,
        root: Path,
        binds: Iterable[sandbox.Bind],
        lifeline: int,
        presence: int,
    ) -> None:
        if self.venv:
            system = self._environment["PATH"]
            self._environment["PATH"] = f"{self.venv.path}/bin:{system}"
        path = self._environment["PATH"]
        init = ("bash", "-ec", _INIT, str(self.folder), self.name, path)
        self._init = subprocess.Popen(
            [
                *sandbox.UNSHARE,
                *("--net", "--uts", "--ipc"),
                *sandbox.command(root, binds, *init),
            ],
            stdin=lifeline,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            pass_fds=(presence,),
            start_new_session=True,
            env=sandbox.ENVIRONMENT,
            cwd="/",
            text=True,
        )
        assert self._init.stdout
        with self._init.stdout as output:
            line = output.readline().strip()
        if not line.isdigit():
            raise errors.LabError(f"Could not boot node {self.name}: {line}")
        self.pid = int(line)

    @property
    def is_up(self) -> bool:
        return self._init.poll() is None

    def crash(self) -> None:
        """Cut the power: every process dies, and every link."""
        if self.is_up:
            os.kill(self.pid, signal.SIGKILL)
        self.wait_until_gone()

    def wait_until_gone(self) -> None:
        self._init.wait()

    def run(
        self,
        *argv: str,
        netns: str | None = None,
        input: str = "",
        env: Mapping[str, str] | None = None,
        check: bool = True,
        timeout: float = 120,
    ) -> subprocess.CompletedProcess[str]:
        """Run a command here, or in one of this node's network namespaces.

        Unless `check` is off, an exit status other than 0 raises.
        """
        if not self.is_up:
            raise errors.LabError(f"Node {self.name} is down")
        if netns:
            argv = ("ip", "netns", "exec", netns, *argv)
        # The limit is applied inside, since killing nsenter would leave its
        # child running.
        limit = ("timeout", "--verbose", "--kill-after=2", str(timeout))
        environment = {**self._environment, **(env or {})}
        result = subprocess.run(
            self._command([*limit, *argv], environment),
            input=input,
            env=environment,
            capture_output=True,
            encoding="utf-8",
            errors="replace",
            umask=0o022,
        )
        if check and result.returncode:
            raise errors.CommandFailed(
                f"{shlex.join(argv)[:500]} on {self.name} exited with "
                f"{result.returncode}:\n"
                f"{result.stdout[-2000:]}{result.stderr[-4000:]}"
            )
        return result

    def spawn(self, *argv: str) -> subprocess.Popen[str]:
        """Start a command to talk to through its input and output."""
        return subprocess.Popen(
            self._command(argv, self._environment),
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=self._environment,
            start_new_session=True,
            encoding="utf-8",
        )

    def _command(
        self, argv: Sequence[str], env: Mapping[str, str]
    ) -> list[str]:
        """Give what the host runs, in that environment, to run `argv` here."""
        return [*_enter(self.pid), *argv]

    def shell(
        self, script: str, *arguments: str, netns: str | None = None
    ) -> str:
        """Run a script that stops at its first error. Returns its output."""
        argv = ("bash", "-euc", script, "bash", *arguments)
        return self.run(*argv, netns=netns).stdout

    def python(
        self,
        code: str,
        *arguments: str,
        venv: venvs.Venv | None = None,
    ) -> str:
        """Run code in the node's venv, or in another. Returns its output."""
        return self.run(
            venv.program("python") if venv else "python3",
            *("-", *arguments),
            input=textwrap.dedent(code),
            timeout=120,
        ).stdout

    def read(self, path: str) -> str:
        return self.run("cat", "--", path).stdout

    def write(self, path: str, text: str) -> None:
        script = 'mkdir -p "${1%/*}/" && cat > "$1"'
        self.run("sh", "-c", script, "sh", path, input=text)

    def exists(self, path: str) -> bool:
        return self.run("test", "-e", path, check=False).returncode == 0

    def namespaces(self) -> list[str]:
        return self.run("ls", "/run/netns").stdout.split()

    def pids(self, program: str) -> list[int]:
        """The node's own ids of the processes that have this name."""
        found = self.run("pgrep", "--exact", program, check=False)
        return [int(pid) for pid in found.stdout.split()]

    def listens_on(self, port: int) -> bool:
        return bool(self.run("ss", "-Hltn", f"sport = {port}").stdout)

    def has_process(self, pid: int) -> bool:
        return Path(f"/proc/{self.pid}/root/proc/{pid}").exists()

    def add_cable(self, device: str, other: "Node", other_device: str) -> None:
        """Join two nodes with a veth pair."""
        # This stays in the host's PID namespace, where both nodes have an id.
        subprocess.run(
            [
                *("nsenter", "--target", str(self.pid), "--mount", "--net"),
                *("ip", "link", "add", "name", device, "type", "veth"),
                *("peer", "name", other_device, "netns", str(other.pid)),
            ],
            env=sandbox.ENVIRONMENT,
            check=True,
        )

    def bring_up(
        self, device: str, *addresses: str, netns: str | None = None
    ) -> None:
        self.shell(_BRING_UP, device, *addresses, netns=netns)

    def set_hosts(self, addresses: Mapping[str, str]) -> None:
        """Make /etc/hosts resolve these names, and no earlier ones."""
        lines = [f"127.0.0.1 localhost {self.name}", "::1 localhost"]
        lines += [f"{address} {name}" for name, address in addresses.items()]
        self.write("/etc/hosts.new", "\n".join(lines) + "\n")
        self.run("mv", "/etc/hosts.new", "/etc/hosts")


class Local(Node):
    """The machine on which this code runs. Use it only inside a guest."""

    def __init__(self) -> None:
        super().__init__("guest", Path(SHARED))

    @property
    def is_up(self) -> bool:
        return True

    def has_process(self, pid: int) -> bool:
        return Path(f"/proc/{pid}/exe").exists()

    def _command(
        self, argv: Sequence[str], env: Mapping[str, str]
    ) -> list[str]:
        return list(argv)


def running_in(lab_folder: Path) -> dict[str, list[str]]:
    """For each live node of another process's lab, how to enter it."""
    found = {}
    for record in lab_folder.glob("*/pid"):
        try:
            pid = int(record.read_text())
            arguments = Path(f"/proc/{pid}/cmdline").read_text().split("\0")
        except (OSError, ValueError):
            continue
        # The id may have passed to some other process.
        if str(record.parent) in arguments:
            *_, name, path, _ = arguments
            found[name] = [*_enter(pid), "env", f"PATH={path}"]
    return found


def _enter(pid: int) -> list[str]:
    spaces = ("--mount", "--net", "--pid", "--uts", "--ipc")
    return ["nsenter", "--target", str(pid), *spaces, "--"]
