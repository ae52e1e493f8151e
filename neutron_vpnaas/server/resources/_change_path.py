"""The path of every change that can affect a tunnel.

1. The caller resolves names, before any lock is taken.
2. `change` locks policies, groups and routers, in that order. The caller then
   locks the services and the connections that it edits.
3. The caller writes.
4. Each router is checked, by comparing its connections before and after.
5. Generations rise, and the routes follow.
6. After the commit, the agents of each changed router are told once.
"""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
from collections.abc import Iterator
import contextlib
import functools
from typing import Any
from typing import TypeVar

from neutron_lib.context import Context
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas.db import _agent_hosts
from neutron_vpnaas.db import _history
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db import resources
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.resources import _router_rules
from neutron_vpnaas.server.resources import changes
from neutron_vpnaas.server.resources._router_rules import RouterVpn

_Result = TypeVar("_Result")
_Connection = models.IPsecSiteConnection
_DriverAndRouter = tuple[providers.Driver, str]


class Change(changes.Transaction):
    def __init__(
        self,
        context: Context,
        session: Session,
        configured: providers.Providers,
        routers: Collection[str],
    ) -> None:
        super().__init__(context, session)
        self._routers = routers
        # An edit of a policy or a group has its errors name the connection.
        self.naming: _router_rules.Naming = contextlib.nullcontext
        # The next write ends this stack, before the routers are checked.
        self.around_write = contextlib.ExitStack()
        self._driver_of = functools.cache(
            functools.partial(configured.driver_of, session)
        )
        self._to_notify: dict[_DriverAndRouter, None] = {}
        # The value says whether routes may have to be added.
        self._to_reroute: dict[_DriverAndRouter, bool] = {}

    def driver_of(self, service_id: str) -> providers.Driver:
        return self._driver_of(service_id)

    def notify(self, service_id: str, router_id: str) -> None:
        """Tell the agents even if no connection changes."""
        self._to_notify[self.driver_of(service_id), router_id] = None

    @contextlib.contextmanager
    def writing(self, may_refuse: bool = True) -> Iterator[None]:
        """Surround a write. A fact from outside the API is never refused."""
        before = {id_: self._read(id_) for id_ in self._routers}
        with self.around_write:
            yield
            self.session.flush()
        for router_id, old in before.items():
            new = self._read(router_id)
            drivers = self._note_effects(router_id, old, new)
            if may_refuse:
                self._check(router_id, drivers, old, new)
            self._raise_generations(old, new)

    def finish(self) -> None:
        # The agents hear first, so that a tunnel ends even if OVN is away.
        self.after_commit += [
            functools.partial(notifier.router_changed, self._context, *each)
            for each in self._to_notify
        ]
        admin = self._context.elevated()
        for (driver, router_id), may_add in self._to_reroute.items():
            driver.update_routes(admin, router_id, may_add=may_add)
            if isinstance(driver, providers.FinishesRoutes):
                self.after_commit.append(
                    functools.partial(driver.finish_routes, admin, router_id)
                )

    def _read(self, router_id: str) -> RouterVpn:
        found = hosting.connections_of_router(self.session, router_id)
        return {each.connection["id"]: each for each in found}

    def _note_effects(
        self, router_id: str, old: RouterVpn, new: RouterVpn
    ) -> set[providers.Driver]:
        """Note what must follow, and give the drivers that are concerned."""
        removed = [old[id_] for id_ in old.keys() - new.keys()]
        changed = [new[id_] for id_ in _router_rules.changed(old, new)]
        drivers = {self.driver_of(c.service["id"]) for c in removed + changed}
        may_add = bool(changed) and _router_rules.has_new_subnets(old, new)
        for key in ((driver, router_id) for driver in drivers):
            self._to_notify[key] = None
            if may_add or removed:
                self._to_reroute[key] = may_add or self._to_reroute.get(
                    key, False
                )
        return drivers

    def _check(
        self,
        router_id: str,
        drivers: Iterable[providers.Driver],
        old: RouterVpn,
        new: RouterVpn,
    ) -> None:
        offers = {}
        if _router_rules.newly_required(old, new):
            admin = self._context.elevated()
            hosts = {
                h for each in drivers for h in each.hosts(admin, router_id)
            }
            offers = _agent_hosts.capabilities(self.session, hosts)
        _router_rules.check_router(old, new, offers.values(), self.naming)

    def _raise_generations(self, old: RouterVpn, new: RouterVpn) -> None:
        if not (ids := _router_rules.changed(old, new)):
            return
        ranks = _router_rules.key_ranks(old, new)
        query = sa.select(_Connection).where(_Connection.id.in_(ids))
        events = []
        for row in self.session.scalars(query):
            row.generation = (row.generation or 1) + (row.id in old)
            row.key_rank = ranks.get(row.id, row.key_rank)
            kind, detail = "created", None
            if row.id in old:
                names = _router_rules.differences(old[row.id], new[row.id])
                kind, detail = "edit", f"Changed: {', '.join(names)}."
            events.append(_history.Event(row.id, kind, detail, row.generation))
        self.session.flush()
        _history.add(self.session, events)


@contextlib.contextmanager
def change(
    context: Context,
    configured: providers.Providers,
    *,
    policies: Iterable[tuple[resources.Kind[Any], str]] = (),
    groups: Iterable[str] = (),
    routers: Collection[str] = (),
    edited: tuple[resources.Kind[Any], str] | None = None,
) -> Iterator[Change]:
    """Open the transaction, with the routers' VPNs locked.

    `policies` and `groups` are those that the change starts to use, and the
    first may name certificates too. They stay as they are until the commit.
    `edited` is one that it changes.
    """
    with changes.transaction(context) as outer:
        session = outer.session
        if edited:
            resources.hold(session, edited[0], [edited[1]], to_change=True)
        for kind, policy_id in sorted(
            policies, key=lambda p: (p[0].name, p[1])
        ):
            resources.hold(session, kind, [policy_id])
        resources.hold(session, resources.GROUP, groups)
        for router_id in sorted(routers):
            neutron_facts.lock_router(session, router_id)
        this = Change(context, session, configured, routers)
        yield this
        this.finish()
        outer.after_commit += this.after_commit


def prepared(attempt: Callable[[], _Result]) -> _Result:
    """Run a change, and once more if a driver has work to do before it."""
    try:
        return attempt()
    except providers.NeedsPreparation as need:
        preparation = need.preparation
    with preparation:
        return attempt()
