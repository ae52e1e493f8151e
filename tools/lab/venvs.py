"""The Python environments that nodes run Neutron and its clients from."""

import dataclasses
import functools
import hashlib
from pathlib import Path
import re
import subprocess
import tomllib

from tools.lab import cache
from tools.lab import errors
from tools.lab import machine
from tools.lab import roots
from tools.lab import sandbox

CHECKOUT = Path(__file__).resolve().parents[2]
# Where nodes see the checkout and the cache. The paths are fixed, so that a
# clone in another folder can use the same environments.
SOURCE = "/opt/neutron-vpnaas"
ENTRIES = "/opt/lab"
NEUTRON = "neutron==29.0.0"
CONSTRAINTS = CHECKOUT / "tools/constraints.txt"

_INSTALL_UV = """
set -- /usr/share/python-wheels/pip-*.whl
python3 "$1/pip" install --target /out uv
"""
# setuptools writes into the source tree, so it gets a copy.
_INSTALL = f"""
venv=$1 local=$2
shift 2
mkdir {SOURCE}
cd /run/checkout
cp -r pyproject.toml README.rst neutron_vpnaas rootwrap.d client {SOURCE}
cd /
/run/uv/bin/uv venv --python /usr/bin/python3 "$venv"
/run/uv/bin/uv pip install --python "$venv" "$@"
if [ -n "$local" ]; then
    ! command -v git || git config --global safe.directory '*'
    /run/uv/bin/uv pip install --python "$venv" pip
    "$venv/bin/python" -m pip install "$local"
fi
"$venv/bin/python" -m compileall -qq -j0 -x /tests/ "$venv/lib" || true
"""


@dataclasses.dataclass(frozen=True)
class Venv:
    """An environment, made from pip requirements when first needed."""

    name: str
    requirements: tuple[str, ...]
    # A project of this checkout, added so that edits need only a restart.
    editable: str | None = None
    # A wheel or a git+file URL on this machine, which pip itself installs.
    local: str = ""
    # Whether the constraints apply. Code that a user names may need others.
    pinned: bool = True
    constraints: Path = CONSTRAINTS

    @property
    def is_ours(self) -> bool:
        return bool(self.editable or self.local)

    # The result is kept, so that an edit cannot swap a running lab's venv.
    @functools.cache  # noqa: B019
    def install(self) -> Path:
        """Build it unless it is cached. Returns its folder on the host."""
        inputs = [roots.base().name, _INSTALL, self.requirements]
        if self.pinned:
            inputs.append(self.constraints.read_text())
        if self.editable:
            inputs.append(_packaging(CHECKOUT / self.editable))
        if self.local:
            inputs += [self.local, _fingerprint(_host_path(self.local))]
        return cache.entry(f"venv-{self.name}", inputs, self._build)

    @property
    def path(self) -> str:
        """Its folder as nodes see it."""
        return f"{ENTRIES}/{self.install().name}"

    def program(self, name: str) -> str:
        return f"{self.path}/bin/{name}"

    def wheels(self, *requirements: str) -> Path:
        """Give a folder of wheels, for its pip to install from offline."""

        def build(out: Path) -> None:
            binds = [sandbox.Bind(self.install(), self.path)]
            script = f'{self.program("pip")} wheel --wheel-dir "$@"'
            what = f"wheels of {', '.join(requirements)}"
            self._run_installer(
                what, out, roots.base(), binds, script, *requirements
            )

        return cache.entry("wheels", [self.path, requirements], build)

    def _build(self, out: Path) -> None:
        editable = [f"--editable={SOURCE}/{self.editable}"] * bool(
            self.editable
        )
        binds = [sandbox.Bind(CHECKOUT, "/run/checkout")]
        local = self.local
        if local:
            path = _host_path(local)
            inside = f"/run/{path.name}" if path.is_file() else "/run/local"
            binds.append(sandbox.Bind(path.resolve(), inside))
            local = local.replace(str(path), inside, 1)
        arguments = (local, *self.requirements, *editable)
        root = roots.with_git() if local.startswith("git+") else roots.base()
        what = f"the {self.name} environment"
        self._run_installer(what, out, root, binds, _INSTALL, *arguments)

    def _run_installer(
        self,
        what: str,
        out: Path,
        root: Path,
        binds: list[sandbox.Bind],
        script: str,
        *arguments: str,
    ) -> None:
        """Run a script that has uv in /run/uv, and fills the folder in $1."""
        target = f"{ENTRIES}/{out.name}"
        downloads = cache.entry("downloads", [], lambda folder: None)
        binds = [
            sandbox.Bind(out, target, "rw"),
            sandbox.Bind(_uv(), "/run/uv"),
            sandbox.Bind(downloads, "/root/.cache/uv", "rw"),
            *binds,
        ]
        pins = self.constraints if self.pinned else None
        _run(what, root, binds, script, target, *arguments, pins=pins)


# The tests that run in user-mode Linux need testtools in this environment.
OURS = Venv("neutron", (NEUTRON, "PyMySQL", "testtools"), editable=".")
CLIENT = Venv("client", ("python-openstackclient",), editable="client")


def constraint_variables(file: str) -> dict[str, str]:
    """Variables that make pip and uv obey the file, also when they build."""
    names = ("CONSTRAINT", "BUILD_CONSTRAINT")
    return {f"{tool}_{name}": file for tool in ("PIP", "UV") for name in names}


def is_local(requirement: str) -> bool:
    is_file = requirement.endswith(".whl") and "://" not in requirement
    return is_file or requirement.startswith("git+file://")


def client(local: str) -> Venv:
    return Venv("other-client", CLIENT.requirements, local=local, pinned=False)


def _host_path(local: str) -> Path:
    path = Path(re.split("[#@]", local.removeprefix("git+file://"))[0])
    if not path.exists():
        raise errors.LabError(f"There is no {path}")
    return path


def _fingerprint(path: Path) -> str:
    if path.is_file():
        return hashlib.sha256(path.read_bytes()).hexdigest()
    refs = ("git", "-C", str(path), "show-ref", "--head")
    return subprocess.run(refs, capture_output=True, text=True).stdout


def _packaging(folder: Path) -> str:
    """The parts of pyproject.toml that an installation depends on."""
    project = tomllib.loads((folder / "pyproject.toml").read_text())
    project["project"].pop("optional-dependencies", None)
    project["tool"] = project["tool"]["setuptools"]
    return repr(project)


def _uv() -> Path:
    """uv installs these environments several times faster than pip."""

    def build(out: Path) -> None:
        _run(
            "uv", roots.base(), [sandbox.Bind(out, "/out", "rw")], _INSTALL_UV
        )

    return cache.entry("uv", [_INSTALL_UV, CONSTRAINTS.read_text()], build)


def _run(
    what: str,
    root: Path,
    binds: list[sandbox.Bind],
    script: str,
    *arguments: str,
    pins: Path | None = CONSTRAINTS,
) -> None:
    argv = ("sh", "-ec", script, "sh", *arguments)
    constraints = sandbox.Bind(pins or CONSTRAINTS, "/run/constraints.txt")
    sandbox.build(
        what,
        sandbox.online(root, [*binds, constraints], *argv),
        machine.proxies()
        | machine.index_environment(machine.pip_settings())
        | (constraint_variables(constraints.target) if pins else {})
        | {
            "UV_HTTP_TIMEOUT": "180",
            # As pip does, choose among the versions of all indexes.
            "UV_INDEX_STRATEGY": "unsafe-best-match",
            "UV_LINK_MODE": "copy",
        },
    )


def on_nodes(cached: Path) -> str:
    """Give the path under which nodes see something in the cache."""
    return f"{ENTRIES}/{cached.relative_to(cache.FOLDER / 'entries')}"
