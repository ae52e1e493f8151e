"""A kernel with ESP, whatever the host has: user-mode Linux on a node."""

import itertools
import os
from pathlib import Path
import shlex

from tools.lab import errors
from tools.lab import kernel_modules
from tools.lab import nodes
from tools.lab import roots
from tools.lab import venvs

_PRELOAD = "/root/kernel-xsave.so"
# Each system call of a guest passes between two of the host's processes. On
# a virtual machine, that is three times as fast when both use one CPU.
_CPUS = itertools.cycle(sorted(os.sched_getaffinity(0)))


def command_on(node: nodes.Node) -> list[str]:
    """Give the start of a command that boots the kernel on this node."""
    source = f"{venvs.SOURCE}/tools/lab/kernel-xsave.c"
    node.run("tcc", "-shared", "-nostdlib", "-o", _PRELOAD, source)
    return [
        *("taskset", "--cpu-list", str(next(_CPUS))),
        *("env", "TMPDIR=/dev/shm", f"LD_PRELOAD={_PRELOAD}", "linux.uml"),
        *("rw", "con=null", "con0=null,fd:1", "uml_dir=/tmp", "quiet"),
    ]


def xfrm_interface_module() -> Path:
    """Give the module that Debian 12's kernel lacks for XFRM interfaces."""
    modules = kernel_modules.folder(roots.full())
    [module] = modules.glob("*/kernel/net/xfrm/xfrm_interface.ko")
    return module


def add_xfrm_interfaces(node: nodes.Node) -> None:
    """Let the guests of this Debian 12 node make XFRM interfaces."""
    module = venvs.on_nodes(xfrm_interface_module())
    node.run("cp", module, "/root/xfrm_interface.ko")


def run(node: nodes.Node, *argv: str, timeout: float = 600) -> str:
    """Boot, run a command as root, and power off. Returns its output.

    The guest has the node's files and venv, one CPU and no network card.
    """
    path = node.shell('echo "$PATH"').strip()
    command = shlex.join(["env", f"PATH={path}", *argv])
    node.write("/root/guest-command", command)
    status = node.folder / "guest.status"
    status.unlink(missing_ok=True)
    console = node.run(
        *("setsid", "--wait", *command_on(node), "mem=1G"),
        *("root=/dev/root", "rootfstype=hostfs", "rootflags=/"),
        f"init={venvs.SOURCE}/tools/lab/kernel-init.sh",
        timeout=timeout,
        check=False,
    )
    log = node.folder / "guest.log"
    output = log.read_text(errors="replace") if log.exists() else ""
    if not status.exists() or status.read_text().strip() != "0":
        raise errors.CommandFailed(
            f"{shlex.join(argv)} failed in user-mode Linux:\n{output[-4000:]}"
            f"{console.stdout[-2000:]}{console.stderr[-2000:]}"
        )
    return output
