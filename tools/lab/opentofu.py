"""OpenTofu with the OpenStack provider, from conda-forge."""

from collections.abc import Mapping
import json
from pathlib import Path
import shutil
import subprocess

from tools.lab import cache
from tools.lab import errors
from tools.lab import keystone
from tools.lab import machine
from tools.lab import nodes
from tools.lab import sandbox
from tools.lab import venvs

_PACKAGES = ("opentofu=1.11.5", "terraform-provider-openstack=1.31.0")
# conda-forge files the provider under its former name.
_INSTALL = """
out=$1 micromamba=$2
shift 2
"$micromamba" create --yes --always-copy --root-prefix "$out/conda" \
    --prefix "$out/conda/tofu" --channel conda-forge "$@"
mirror=$out/mirror/registry.opentofu.org/terraform-provider-openstack
mkdir -p "$mirror"
cp -rL "$out"/conda/tofu/plugins/*/hashicorp/openstack "$mirror"
cp -L "$out/conda/tofu/bin/tofu" "$out"
rm -r "$out/conda"
"""
_FOLDER = "/root/tofu"


def install() -> Path:
    def build(out: Path) -> None:
        if not (micromamba := shutil.which("micromamba")):
            raise errors.MissingPrerequisite(
                "Install micromamba, which fetches OpenTofu from conda-forge."
            )
        argv = ("sh", "-ec", _INSTALL, "sh", str(out), micromamba, *_PACKAGES)
        sandbox.build("OpenTofu", argv, machine.proxies())

    return cache.entry("opentofu", [_INSTALL, _PACKAGES], build)


class Workspace:
    """One template and its state, used by one member."""

    def __init__(self, node: nodes.Node, template: Path, user: str) -> None:
        self._node, self._user = node, user
        self._home = f"{venvs.ENTRIES}/{install().name}"
        self._variables: dict[str, object] = {}
        node.write(f"{_FOLDER}/main.tf", template.read_text())
        node.write(
            "/root/.tofurc",
            "provider_installation {\n"
            f'  filesystem_mirror {{ path = "{self._home}/mirror" }}\n'
            "}\n",
        )
        self.run("init")

    def apply(self, variables: Mapping[str, object]) -> None:
        """The variables of earlier calls keep their values."""
        self._variables |= variables
        text = json.dumps(self._variables)
        self._node.write(f"{_FOLDER}/terraform.tfvars.json", text)
        self.run("apply", "-auto-approve")

    def has_drift(self) -> bool:
        return (
            self.run("plan", "-detailed-exitcode", check=False).returncode != 0
        )

    def run(
        self, *arguments: str, check: bool = True
    ) -> subprocess.CompletedProcess[str]:
        return self._node.run(
            *keystone.credentials(self._user),
            *(f"{self._home}/tofu", f"-chdir={_FOLDER}", *arguments),
            "-no-color",
            check=check,
            timeout=300,
        )
