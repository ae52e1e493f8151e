"""Running a command through root_helper and neutron-vpn-netns-wrapper."""

from collections.abc import Mapping
import itertools
import pathlib
import shlex
import subprocess
import sysconfig

from neutron_vpnaas import constants
from neutron_vpnaas.agent import protocols

_TIMEOUT = 30


class Hung(protocols.Failure):
    """The command has not ended."""


def run(
    root_helper: str,
    namespace: str,
    mounts: Mapping[str, pathlib.Path],
    *command: str,
) -> str:
    """Return the exit code and what the command printed, as one text."""
    helper = shlex.split(root_helper)
    paths = ",".join(f"{over}:{source}" for over, source in mounts.items())
    argv = [*helper, "ip", "netns", "exec", namespace, _program()]
    argv += [f"--mount_paths={paths}", f"--cmd={','.join(command)}"]
    argv += [
        f"--rootwrap_config={config}"
        for word, config in itertools.pairwise(helper)
        if word.endswith("rootwrap")
    ]
    try:
        # After a timeout, subprocess.run would wait for root's process.
        output, errors = subprocess.Popen(
            argv,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            errors="replace",
        ).communicate(timeout=_TIMEOUT)
    except subprocess.TimeoutExpired:
        raise Hung(f"`{' '.join(command)}` does not end") from None
    except OSError as error:
        raise protocols.Failure(f"cannot run root_helper: {error}") from None
    _, ran, report = output.partition(f"Command: {list(command)} Exit code: ")
    if not ran:
        raise protocols.Failure(
            f"cannot run `{' '.join(command)}`; check root_helper and "
            f"vpnaas.filters: {' '.join(errors.split()[-60:])}"
        )
    return report


def _program() -> str:
    """Prefer the full path, as a virtual environment is not on root's PATH."""
    path = pathlib.Path(sysconfig.get_path("scripts"), constants.NETNS_WRAPPER)
    return str(path) if path.exists() else constants.NETNS_WRAPPER
