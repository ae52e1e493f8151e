"""Working inside a network namespace."""

from collections.abc import Callable
from collections.abc import Sequence
from concurrent import futures
import errno
import os
import pathlib
import subprocess
from typing import TypeVar

import pyroute2
from pyroute2 import netns

from neutron_vpnaas import privileged

T = TypeVar("T")

FOLDER = pathlib.Path("/run/netns")
ENVIRONMENT = {"PATH": "/usr/sbin:/usr/bin:/sbin:/bin", "LC_ALL": "C"}
_PREFIXES = ("qvpn-", "qrouter-", "snat-")
_COMMAND_TIMEOUT = 20


def path(namespace: str) -> pathlib.Path:
    if "/" in namespace or not namespace.startswith(_PREFIXES):
        raise privileged.Error(
            f"{namespace!r} is not a VPN or router namespace"
        )
    return FOLDER / namespace


def inside(namespace: str, work: Callable[[], T]) -> T:
    """Call `work` in the namespace. Commands that it starts run there too."""

    def enter_and_work() -> T:
        descriptor = os.open(path(namespace), os.O_RDONLY)
        try:
            netns.setns(descriptor, flags=0)
        finally:
            os.close(descriptor)
        return work()

    # A namespace is a property of the thread, so the thread is thrown away.
    with futures.ThreadPoolExecutor(max_workers=1) as thread:
        try:
            return thread.submit(enter_and_work).result()
        except (OSError, pyroute2.NetlinkError) as error:
            raise privileged.Error(f"in {namespace}: {error}") from error


def run(
    *command: str,
    lines: Sequence[str] = (),
    folder: pathlib.Path | None = None,
) -> str:
    """Run a command with these lines as its input; return its output."""
    try:
        finished = subprocess.run(
            command,
            input="".join(f"{line}\n" for line in lines),
            capture_output=True,
            text=True,
            errors="replace",
            cwd=folder,
            env=ENVIRONMENT,
            timeout=_COMMAND_TIMEOUT,
            umask=0o022,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise privileged.Error(str(error)) from error
    if finished.returncode:
        words = (finished.stderr or finished.stdout[-500:]).split()
        raise privileged.Error(f"{command[0]}: {' '.join(words)}")
    return finished.stdout


def set_sysctl(name: str, value: int) -> None:
    """Set a value under /proc/sys/net, if this kernel has it."""
    setting = pathlib.Path("/proc/sys/net", name)
    if not setting.exists() or setting.read_text().strip() == str(value):
        return
    try:
        setting.write_text(str(value))
    except OSError as error:
        if error.errno != errno.EROFS:
            raise
        # A container has /proc/sys read-only. A fresh mount of proc, which
        # only this command sees, is not.
        run("unshare", "--mount-proc", "tee", str(setting), lines=[str(value)])
