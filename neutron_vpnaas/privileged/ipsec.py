"""Starting and stopping IKE daemons, and what they need from the kernel."""

from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import os
import pathlib
import re
import select
import shutil
import signal
import subprocess
import uuid

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import programs
from neutron_vpnaas.privileged import xfrm

# Debian's AppArmor profile lets charon open /run/charon.* and little else.
CHARON_SETTINGS = "charon.conf"
CHARON_LOG = "charon.log"
# privsep cannot read the agent's options, so the agent puts a file of this
# name in its config_base_dir.
BASE_MARKER = ".neutron-vpnaas"

# BIRD has a folder of its own, so it is never taken for an IKE daemon.
_DAEMONS = {"charon", "charon-systemd", "pluto", "bird"}
# Marks a daemon as ours even after its folder or namespace has gone.
_FOLDER_VARIABLE = "NEUTRON_VPNAAS_FOLDER"
_MARK = re.compile(f"(?:^|\0){_FOLDER_VARIABLE}=([^\0]*)")
# A heap and a cache for each thread would cost every router memory.
_ONE_HEAP = "glibc.malloc.arena_max=1:glibc.malloc.tcache_count=0"
# This is far more than the size of the environment that `launch` gives.
_READ_LIMIT = 16 << 10
_STOP_TIMEOUT = 3.0
_START_TIMEOUT = 10.0
# The router of each marked daemon, by the name and inode of its /proc entry.
_ROUTERS: dict[tuple[str, int], str] = {}


@privileged.context.entrypoint
def probe_kernel_esp() -> str | None:
    """Say why the kernel refuses an ESP SA, or None if it takes one."""
    state = "src 192.0.2.1 dst 192.0.2.2 proto esp spi 256 mode tunnel"
    # A kernel in FIPS mode refuses an SA without integrity.
    keys = f"enc cbc(aes) 0x{'00' * 16} auth hmac(sha256) 0x{'00' * 32}"
    try:
        # The namespace, and the SA in it, end with the command.
        namespaces.run(
            *("unshare", "--net", "ip", "-batch", "-"),
            lines=[f"xfrm state add {state} {keys}"],
        )
    except privileged.Error as error:
        return str(error)
    return None


@privileged.context.entrypoint
def start_charon(folder: str, namespace: str) -> None:
    home = in_base_dir(folder)
    program = programs.charon()
    if program is None:
        raise privileged.Error("strongSwan is not installed")
    # An old pid file may name a process that is no longer the daemon.
    (home / "var" / "run" / "charon.pid").unlink(missing_ok=True)
    # AppArmor lets charon write only to a log that was opened as
    # /run/charon.*, so the log gets that second name.
    log, alias = home / "log" / CHARON_LOG, home / "var" / "run" / CHARON_LOG
    log.touch()
    alias.unlink(missing_ok=True)
    os.link(log, alias, follow_symlinks=False)
    redirect = f'exec "$0" >>/run/{CHARON_LOG} 2>&1'
    launch(home, namespace, log, ["sh", "-c", redirect, program])


def launch(
    home: pathlib.Path, namespace: str, log: pathlib.Path, argv: Sequence[str]
) -> None:
    """Start an IKE daemon as `spawn` does, in a namespace without SAs."""
    in_base_dir(str(home))
    # A killed daemon's SAs go on forwarding, and no new one ends them.
    namespaces.inside(namespace, xfrm.flush_daemon_state)
    spawn(home, namespace, log, argv)


def spawn(
    home: pathlib.Path, namespace: str, log: pathlib.Path, argv: Sequence[str]
) -> None:
    """Start a daemon that outlives us, with the folder's var/run as /run."""

    def work() -> None:
        with log.open("ab") as output:
            subprocess.run(
                [
                    *("setsid", "--fork", "unshare", "--mount", "sh", "-c"),
                    'mount --no-mtab --bind "$0" /run && exec "$@"',
                    str(home / "var" / "run"),
                    *argv,
                ],
                env={
                    **namespaces.ENVIRONMENT,
                    "STRONGSWAN_CONF": f"/run/{CHARON_SETTINGS}",
                    "GLIBC_TUNABLES": _ONE_HEAP,
                    _FOLDER_VARIABLE: str(home),
                },
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                umask=0o027,
                timeout=_START_TIMEOUT,
            )

    namespaces.inside(namespace, work)


@privileged.context.entrypoint
def flush_daemon_state(namespace: str) -> None:
    namespaces.inside(namespace, xfrm.flush_daemon_state)


@privileged.context.entrypoint
def count_packets(namespace: str) -> list[tuple[int, int]]:
    """Give each SPI with its count."""
    return namespaces.inside(namespace, xfrm.packet_counts)


@privileged.context.entrypoint
def stop_daemon(folder: str) -> None:
    """End whatever runs from the folder, letting it tell its peers."""
    for handle in _daemons(checked(folder), {*_DAEMONS, "starter"}):
        with contextlib.suppress(ProcessLookupError):
            for signal_number in (signal.SIGTERM, signal.SIGKILL):
                signal.pidfd_send_signal(handle, signal_number)
                exited = select.poll()
                exited.register(handle, select.POLLIN)
                if exited.poll(_STOP_TIMEOUT * 1000):
                    break


@privileged.context.entrypoint
def has_daemon(folder: str) -> bool:
    """Say whether any runs from the folder. starter alone does not count."""
    return any(True for _ in _daemons(checked(folder), _DAEMONS))


@privileged.context.entrypoint
def remove_folder(folder: str) -> None:
    """Remove a router's folder, or a part that upstream gave to root."""
    home = in_base_dir(
        folder.removesuffix("/etc/strongswan.d").removesuffix("/log")
    )
    if not pathlib.Path(folder).resolve().is_relative_to(home.resolve()):
        raise privileged.Error(f"{folder!r} leads out of its router's folder")
    shutil.rmtree(folder)


def checked(folder: str) -> pathlib.Path:
    home = pathlib.Path(folder)
    try:
        uuid.UUID(home.name)
    except ValueError:
        raise privileged.Error(f"{folder!r} is no router's folder") from None
    return home


def in_base_dir(folder: str) -> pathlib.Path:
    """Refuse any folder but a router's in an agent's config_base_dir."""
    real = checked(os.path.realpath(folder))
    if not real.with_name(BASE_MARKER).is_file():
        raise privileged.Error(f"{folder!r} is not in a config_base_dir")
    return checked(folder)


def _daemons(home: pathlib.Path, names: set[str]) -> Iterator[int]:
    """Yield handles, which unlike pids cannot come to mean another process."""
    for pid in _candidates(home):
        if not _is_daemon(pid, home, names):
            continue
        try:
            handle = os.pidfd_open(int(pid))
        except ProcessLookupError:
            continue
        try:
            # The pid may have changed hands before it was opened.
            if _is_daemon(pid, home, names):
                yield handle
        finally:
            os.close(handle)


def _candidates(home: pathlib.Path) -> list[str]:
    """Give the ids of all processes but the daemons of other routers."""
    with os.scandir("/proc") as entries:
        # A process that gets an earlier one's id gets another inode.
        present = {(e.name, e.inode()) for e in entries if e.name.isdigit()}
    for gone in _ROUTERS.copy().keys() - present:
        _ROUTERS.pop(gone, None)
    for each in present - _ROUTERS.copy().keys():
        is_daemon = _read(each[0], "comm").strip() in _DAEMONS
        if is_daemon and (mark := _MARK.search(_read(each[0], "environ"))):
            _ROUTERS[each] = os.path.basename(mark[1])
    return [
        each[0] for each in present if _ROUTERS.get(each) in (None, home.name)
    ]


def _is_daemon(pid: str, home: pathlib.Path, names: set[str]) -> bool:
    if _read(pid, "comm").strip() not in names:
        return False
    if mark := _MARK.search(_read(pid, "environ")):
        if mark[1] == str(home):
            return True
        # With this router's id, it may be another path to the same folder.
        if not mark[1].endswith(home.name):
            return False
    # A daemon that the wrapper started has no mark, so check its /run mount.
    for mount in ("run", "run/strongswan"):
        with contextlib.suppress(OSError):
            if (home / "var" / "run").samefile(f"/proc/{pid}/root/{mount}"):
                return True
    return False


def _read(pid: str, name: str) -> str:
    """Use few system calls, as each start and stop reads many processes."""
    try:
        descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
        try:
            return os.fsdecode(os.read(descriptor, _READ_LIMIT))
        finally:
            os.close(descriptor)
    except (FileNotFoundError, ProcessLookupError, PermissionError):
        return ""
