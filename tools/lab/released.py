"""This project's first release, and the upgrade from it to the checkout."""

import dataclasses
import functools
from pathlib import Path
import shutil
import subprocess
import tempfile

from tools.lab import cache
from tools.lab import cloud
from tools.lab import errors
from tools.lab import machine
from tools.lab import neutron
from tools.lab import nodes
from tools.lab import roots
from tools.lab import sandbox
from tools.lab import venvs

COMMIT = "ef04ad51bc00e2a5ec1cfbe019094152f159cdb3"

# A copy of our environment is made much faster than a new one. Its scripts
# must name its own Python, and the release replaces the link to the checkout.
_INSTALL = """
venv=$1 ours=$2
cp -a /run/ours/. "$venv"
find "$venv/bin" -type f -exec sed -i "s|$ours|$venv|" {} +
mkdir /tmp/release
tar -xf /run/release.tar -C /tmp/release
/run/uv/bin/uv pip install --python "$venv" \\
    --reinstall-package neutron-vpnaas /tmp/release
"$venv/bin/python" -m compileall -qq "$venv"/lib/*/*/neutron_vpnaas
"""


@dataclasses.dataclass(frozen=True)
class _Release(venvs.Venv):
    """A commit with its own entry points, on the checkout's libraries."""

    commit: str = COMMIT

    @property
    def is_ours(self) -> bool:
        return True

    @functools.cache  # noqa: B019
    def install(self) -> Path:
        inputs = [venvs.OURS.install().name, _INSTALL, self.commit]
        return cache.entry(f"venv-{self.name}", inputs, self._build)

    def _build(self, out: Path) -> None:
        with tempfile.NamedTemporaryFile() as file:
            Path(file.name).write_bytes(archive(venvs.CHECKOUT, self.commit))
            binds = [
                sandbox.Bind(venvs.OURS.install(), "/run/ours"),
                sandbox.Bind(Path(file.name), "/run/release.tar"),
            ]
            what = f"commit {self.commit[:7]}"
            self._run_installer(
                what, out, roots.base(), binds, _INSTALL, venvs.OURS.path
            )


RELEASED: venvs.Venv = _Release("released", ())


def at(revision: str) -> venvs.Venv:
    """Give the environment of any commit of this project."""
    found = _git(venvs.CHECKOUT, "rev-parse", "--verify", f"{revision}^0")
    if found.returncode:
        raise errors.LabError(f"This clone has no commit {revision}")
    return _Release("commit", (), commit=found.stdout.decode().strip())


def archive(clone: Path, commit: str = COMMIT) -> bytes:
    """Return the release's files as a tar archive."""
    result = _git(clone, "archive", commit)
    if result.returncode:
        raise errors.LabError(
            f"Could not read the released commit {commit[:7]} from {clone}. "
            "Use a git clone with the whole history; `git fetch --unshallow` "
            f"completes a shallow one.\n{result.stderr.decode().strip()}"
        )
    return result.stdout


def _git(clone: Path, *arguments: str) -> subprocess.CompletedProcess[bytes]:
    if not shutil.which("git"):
        machine.install("git")
    # The lab runs as root, and the clone may belong to another user.
    git = ("git", "-c", f"safe.directory={clone}", "-C", str(clone))
    return subprocess.run([*git, *arguments], capture_output=True)


def install_checkout(node: nodes.Node) -> None:
    """Replace the release's files, as a package would. Restart nothing."""
    node.run("mount", "--bind", venvs.OURS.path, RELEASED.path)
    neutron.install_checkout_filters(node)


def upgrade_servers(on: cloud.Cloud) -> None:
    """Install the checkout, migrate the database, and restart Neutron."""
    install_checkout(on.controller)
    on.database.manage("--subproject", "neutron-vpnaas", "upgrade", "heads")
    on.restart_servers()
