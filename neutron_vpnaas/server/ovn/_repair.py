"""Comparing OVN's routers with their VPNs, in the maintenance worker.

A router is compared whenever its ports, routes or policies change in OVN,
whoever changed them, and so is a transit port whenever its addresses change.
All of them are compared on a timer as well.
"""

from collections.abc import Callable
from collections.abc import Collection
import dataclasses
import queue
import threading
import time
from typing import Any

from futurist import periodics
from neutron.common.ovn import utils as ovn_utils
from neutron_lib import context as neutron_context
from neutron_lib.db import api as db_api
from oslo_log import log
from ovsdbapp.backend.ovs_idl import event as row_event
import sqlalchemy as sa

from neutron_vpnaas.db import models
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.ovn import driver
from neutron_vpnaas.server.ovn.gateway import _lost_ports
from neutron_vpnaas.server.ovn.gateway import _northbound
from neutron_vpnaas.server.ovn.gateway import _transit_address
from neutron_vpnaas.server.ovn.hosts import liveness

LOG = log.getLogger(__name__)

_INTERVAL = 30.0
# The wait after an error, and while another worker has the lock.
_PAUSE = 2.0
# The columns that our policies and routes depend on, by table.
_WATCHED = {
    "Logical_Router": ("policies", "ports", "static_routes"),
    "Logical_Router_Policy": ("action", "match", "nexthops", "priority"),
    "Logical_Router_Port": ("networks",),
    "Logical_Router_Static_Route": ("ip_prefix", "nexthop"),
}


@dataclasses.dataclass(frozen=True)
class _Port:
    id: str


# A router's id, a transit port, or None for all of both.
_Due = str | _Port | None


class Repair:
    def __init__(
        self, configured: providers.Providers, ovn_client: Any
    ) -> None:
        self._ovn_client = ovn_client
        self._is_ours = sa.or_(
            sa.false(),
            *(
                is_its_own
                for each, is_its_own in configured.with_services()
                if isinstance(each, driver.OvnDriver)
            ),
        )
        self._due = queue.SimpleQueue[_Due]()

    @periodics.periodic(spacing=1, run_immediately=True)
    def start(self) -> None:
        """Use a thread of our own, as Neutron's tasks can take minutes."""
        _northbound.api().idl.notify_handler.watch_events(
            [_Changed(table, self._due.put) for table in _WATCHED]
            + [_AddressLost(self._due.put)]
        )
        threading.Thread(
            name="vpn-ovn-repair", target=self._run, daemon=True
        ).start()
        raise periodics.NeverAgain

    def _run(self) -> None:
        all_due_at = time.monotonic()
        while True:
            due = self._take(timeout=max(all_due_at - time.monotonic(), 0))
            if None in due or time.monotonic() >= all_due_at:
                due, all_due_at = set(), time.monotonic() + _INTERVAL
            if not self._try(due):
                time.sleep(_PAUSE)
                all_due_at = time.monotonic()

    def _take(self, timeout: float) -> set[_Due]:
        try:
            due = {self._due.get(timeout=timeout)}
        except queue.Empty:
            return {None}
        while not self._due.empty():
            due.add(self._due.get())
        return due

    def _try(self, due: Collection[_Due]) -> bool:
        """Compare these, or all. Say whether that could be done."""
        router_ids = {each for each in due if isinstance(each, str)}
        port_ids = {each.id for each in due if isinstance(each, _Port)}
        try:
            if not liveness.has_lock(self._ovn_client):
                return False
            if router_ids or not due:
                self._compare(router_ids)
            if port_ids or not due:
                context = neutron_context.get_admin_context()
                _transit_address.restore(context, port_ids or None)
        except Exception:
            LOG.exception("Cannot compare the VPNs' routers with OVN")
            return False
        return True

    def _compare(self, router_ids: set[str]) -> None:
        context = neutron_context.get_admin_context()
        with_vpn = sa.select(models.VPNService.router_id).where(self._is_ours)
        with_policies = _northbound.routers_with_policies()
        if router_ids:
            with_vpn = with_vpn.where(
                models.VPNService.router_id.in_(router_ids)
            )
            with_policies &= router_ids
        else:
            _lost_ports.restore(context, self._ovn_client)
        with db_api.CONTEXT_WRITER.using(context) as session:
            intents = _northbound.intents(session, with_vpn)
            # Even without connections, one may have a route that was put back
            # by a request that raced with the last one's deletion.
            due = with_policies.union(session.scalars(with_vpn))
        for router_id in due:
            try:
                if _northbound.differs(
                    router_id, intents[router_id]
                ) and _northbound.repair(context, router_id):
                    LOG.info("Router %s: updated its VPN in OVN", router_id)
            except Exception:
                LOG.exception("Router %s: cannot update OVN", router_id)


class _Changed(row_event.RowEvent):
    def __init__(self, table: str, note: Callable[[_Due], None]) -> None:
        super().__init__((self.ROW_UPDATE,), table, None)
        self._note = note

    def match_fn(self, event: str, row: Any, old: Any) -> bool:
        # The old row has only the columns that have changed.
        return any(hasattr(old, column) for column in _WATCHED[self.table])

    def run(self, event: str, row: Any, old: Any) -> None:
        # The other rows do not say which router they belong to.
        is_router = self.table == "Logical_Router"
        self._note(ovn_utils.get_neutron_name(row.name) if is_router else None)


class _AddressLost(row_event.RowEvent):
    def __init__(self, note: Callable[[_Due], None]) -> None:
        super().__init__((self.ROW_UPDATE,), _transit_address.TABLE, None)
        self._note = note

    def match_fn(self, event: str, row: Any, old: Any) -> bool:
        return _transit_address.is_missing(row)

    def run(self, event: str, row: Any, old: Any) -> None:
        self._note(_Port(row.name))
