"""Lets Runtime take the Site of earlier releases in place of a Namespace."""

from typing import Protocol

from neutron_vpnaas import model
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols


class Site(Protocol):
    """A Namespace whose `ensure` does the work of all its steps."""

    def start(self, wake: protocols.Wake) -> None: ...

    def role(self, router_id: str) -> protocols.Role: ...

    def ensure(self, router: model.Router) -> protocols.Placement: ...

    def remove(self, router_id: str) -> None: ...

    def existing(self) -> set[str]: ...


def as_namespace(site: _steps.Namespace | Site) -> _steps.Namespace:
    return site if hasattr(site, "steps") else _OneStep(site)  # type: ignore[return-value]


class _OneStep:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._placements: dict[str, protocols.Placement] = {}
        self.steps = (self,)

    def start(self, wake: protocols.Wake) -> None:
        self._site.start(wake)

    def role(self, router_id: str) -> protocols.Role:
        return self._site.role(router_id)

    def name(self, router_id: str) -> None:
        """Give no name, since a Site tells it only from `ensure`."""

    def is_needed(self, router_id: str) -> bool:
        return True

    def ensure(self, this: _steps.Pass) -> None:
        if this.daemon_restarted:
            self._placements[this.router.id].mend()
            return
        placed = self._site.ensure(this.router)
        self._placements[this.router.id] = placed
        this.namespace = placed.namespace
        this.reachable, this.refused = placed.reachable, placed.refused

    def follow(self, this: _steps.Pass) -> None:
        self._placements[this.router.id].follow(this.outcome)

    def remove(self, router_id: str) -> None:
        self._placements.pop(router_id, None)
        self._site.remove(router_id)

    def existing(self) -> set[str]:
        return self._site.existing()
