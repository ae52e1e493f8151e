"""The OpenStack releases that we support, each under its upper-constraints."""

import dataclasses
from pathlib import Path

from tools.lab import venvs


@dataclasses.dataclass(frozen=True)
class Series:
    name: str
    neutron: str
    # Upstream's release of this series, and the head of its migrations.
    upstream: str
    upstream_head: str

    @property
    def constraints(self) -> Path:
        return venvs.CHECKOUT / f"tools/upper-constraints/{self.name}.txt"

    @property
    def ours(self) -> venvs.Venv:
        return self.venv("neutron", self.neutron, "PyMySQL", editable=".")

    @property
    def client(self) -> venvs.Venv:
        return self.venv("client", "python-openstackclient", editable="client")

    @property
    def theirs(self) -> venvs.Venv:
        return self.venv("upstream", self.neutron, "PyMySQL", self.upstream)

    def venv(
        self, name: str, *requirements: str, editable: str | None = None
    ) -> venvs.Venv:
        return venvs.Venv(
            f"{name}-{self.name}",
            requirements,
            editable,
            constraints=self.constraints,
        )


OLDEST = Series(
    "2026.1", "neutron==28.0.2", "neutron-vpnaas==28.0.0", "b18aab30fddc"
)
NEWEST = Series(
    "2026.2", venvs.NEUTRON, "neutron-vpnaas==29.0.0", "842256a43ce2"
)
