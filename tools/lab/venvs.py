"""The Python environments that nodes run Neutron and its clients from."""

import dataclasses
import functools
from pathlib import Path
import tomllib

from tools.lab import cache
from tools.lab import machine
from tools.lab import roots
from tools.lab import sandbox

CHECKOUT = Path(__file__).resolve().parents[2]
# Where nodes see the checkout and the cache. The paths are fixed, so that a
# clone in another folder can use the same environments.
SOURCE = "/opt/neutron-vpnaas"
ENTRIES = "/opt/lab"
NEUTRON = "neutron==29.0.0"

_INSTALL_UV = """
set -- /usr/share/python-wheels/pip-*.whl
python3 "$1/pip" install --target /out uv
"""
# setuptools writes into the source tree, so it gets a copy.
_INSTALL = f"""
venv=$1
shift
mkdir {SOURCE}
cd /run/checkout
cp -r pyproject.toml README.rst neutron_vpnaas rootwrap.d {SOURCE}
cd /
/run/uv/bin/uv venv --python /usr/bin/python3 "$venv"
/run/uv/bin/uv pip install --python "$venv" "$@"
"$venv/bin/python" -m compileall -qq -j0 -x /tests/ "$venv/lib" || true
"""


@dataclasses.dataclass(frozen=True)
class Venv:
    """An environment, made from pip requirements when first needed."""

    name: str
    requirements: tuple[str, ...]
    # Add this checkout, in such a way that edits need only a restart.
    with_checkout: bool = False

    # Once for each process, so that an edit cannot change a running lab's.
    @functools.cache  # noqa: B019
    def install(self) -> Path:
        """Build it unless it is cached. Returns its folder on the host."""
        inputs = [roots.base().name, _INSTALL, self.requirements]
        if self.with_checkout:
            inputs.append(_packaging())
        return cache.entry(f"venv-{self.name}", inputs, self._build)

    @property
    def path(self) -> str:
        """Its folder as nodes see it."""
        return f"{ENTRIES}/{self.install().name}"

    def program(self, name: str) -> str:
        return f"{self.path}/bin/{name}"

    def _build(self, out: Path) -> None:
        target = f"{ENTRIES}/{out.name}"
        editable = ("--editable", SOURCE) if self.with_checkout else ()
        downloads = cache.entry("downloads", [], lambda folder: None)
        binds = [
            sandbox.Bind(out, target, "rw"),
            sandbox.Bind(CHECKOUT, "/run/checkout"),
            sandbox.Bind(_uv(), "/run/uv"),
            sandbox.Bind(downloads, "/root/.cache/uv", "rw"),
        ]
        arguments = (target, *self.requirements, *editable)
        _run(f"the {self.name} environment", binds, _INSTALL, *arguments)


# Tests that run in user-mode Linux import testtools from it.
OURS = Venv("neutron", (NEUTRON, "PyMySQL", "testtools"), with_checkout=True)
CLIENT = Venv("client", ("python-openstackclient>=10.2",))


def _packaging() -> str:
    """The parts of pyproject.toml that an installation depends on."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())
    project["project"].pop("optional-dependencies", None)
    project["tool"] = project["tool"]["setuptools"]
    return repr(project)


def _uv() -> Path:
    """uv installs these environments several times faster than pip."""

    def build(out: Path) -> None:
        _run("uv", [sandbox.Bind(out, "/out", "rw")], _INSTALL_UV)

    return cache.entry("uv", [_INSTALL_UV], build)


def _run(
    what: str, binds: list[sandbox.Bind], script: str, *arguments: str
) -> None:
    argv = ("sh", "-ec", script, "sh", *arguments)
    sandbox.build(
        what,
        sandbox.online(roots.base(), binds, *argv),
        machine.proxies()
        | machine.index_environment(machine.pip_settings())
        | {
            "UV_HTTP_TIMEOUT": "180",
            # As pip does, choose among the versions of all indexes.
            "UV_INDEX_STRATEGY": "unsafe-best-match",
            "UV_LINK_MODE": "copy",
        },
    )
