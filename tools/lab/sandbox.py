"""Commands that run in a root of their own, and leave no mount behind."""

from collections.abc import Iterable
from collections.abc import Mapping
from collections.abc import Sequence
from pathlib import Path
import subprocess
import time
from typing import NamedTuple

from tools.lab import cache
from tools.lab import errors
from tools.lab import machine
from tools.lab import waiting

ENVIRONMENT = {"PATH": machine.SYSTEM_PATH, "HOME": "/root", "LANG": "C.UTF-8"}
# Mounts made behind this prefix vanish with the command, and so do its
# descendants.
UNSHARE = ("unshare", "--mount", "--pid", "--fork", "--kill-child")
_CERTIFICATES = "/run/host-certificates.crt"


class Bind(NamedTuple):
    source: Path
    target: str
    mode: str = "ro"


def scratch() -> Path:
    """An empty folder on which each mount namespace puts its own tmpfs."""
    folder = cache.FOLDER / "scratch"
    folder.mkdir(parents=True, exist_ok=True)
    return folder


def command(root: Path, binds: Iterable[Bind], *argv: str) -> list[str]:
    """What to put after UNSHARE to run `argv` on an overlay of `root`."""
    return [
        "sh",
        str(Path(__file__).with_suffix(".sh")),
        str(scratch()),
        str(root),
        *(str(word) for bind in binds for word in bind),
        "--",
        *argv,
    ]


def online(root: Path, binds: Iterable[Bind], *argv: str) -> list[str]:
    """Like `command`, with the host's name service and trust."""
    files = {
        "/etc/hosts": Path("/etc/hosts"),
        "/etc/resolv.conf": Path("/etc/resolv.conf"),
        _CERTIFICATES: machine.certificates(),
    }
    borrowed = [
        Bind(source, target)
        for target, source in files.items()
        if source and source.exists()
    ]
    trust = (f"SSL_CERT_FILE={_CERTIFICATES}", f"PIP_CERT={_CERTIFICATES}")
    return command(root, [*borrowed, *binds], "env", *trust, *argv)


def build(what: str, argv: Sequence[str], env: Mapping[str, str]) -> None:
    """Run one step of the installation. It ends if this process does."""
    waiting.say(f"Installing {what} (first run only)")
    started = time.monotonic()
    result = subprocess.run(
        ["setpriv", "--pdeathsig", "KILL", *UNSHARE, *argv],
        env={**ENVIRONMENT, **env},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        umask=0o022,
        start_new_session=True,
    )
    if result.returncode:
        tail = "\n".join(result.stdout.splitlines()[-25:])
        raise errors.LabError(f"Could not install {what}:\n{tail}")
    waiting.say(f"Installed {what} in {time.monotonic() - started:.0f} s")
