"""The timer's job of finding statuses that no live host stands behind.

Both profiles run it, and only while the control plane works.
"""

from collections.abc import Iterator
from collections.abc import Mapping
import datetime

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_utils import timeutils
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import constants
from neutron_vpnaas.db import _agent_hosts
from neutron_vpnaas.db import models
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.status import _silence
from neutron_vpnaas.server.status import agent_down

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
# A working agent reports on a new connection within this time. Upstream's
# needs a minute.
_TIME_TO_REPORT = datetime.timedelta(minutes=2)
# A big node's L3 agent may need this long after its start to see all routers.
_TIME_TO_BUILD = datetime.timedelta(minutes=30)
_IS_NEW = (
    (_Connection.status == constants.PENDING_CREATE)
    & _Connection.status_reason.is_(None)
    & _Connection.status_host.is_(None)
)


class Expiry:
    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured
        self._dead_since: dict[str, datetime.datetime] = {}
        self._new_since: dict[str, datetime.datetime] = {}

    def run(self, context: Context, dead: Mapping[str, str | None]) -> None:
        """`dead` has the host, if known, of each agent without heartbeats."""
        now = timeutils.utcnow().replace(microsecond=0)
        self._dead_since = {
            id_: self._dead_since.get(id_, now) for id_ in dead
        }
        with db_api.CONTEXT_WRITER.using(context) as session:
            contacts = _agent_hosts.contacts(session)
            overdue = self._overdue(session, now)
        gone = {
            id_: host
            for id_, host in dead.items()
            if _silence.is_gone(
                contacts.get(host or ""),
                self._dead_since[id_],
                now,
                cfg.CONF.agent_down_time,
            )
        }
        if gone:
            agent_down.mark_down(context, self._providers, None, list(gone))
        silent = {host for host in gone.values() if host} | {
            host
            for host, contact in contacts.items()
            if _silence.has_expired(contact, now)
        }
        disputed = (
            (_Connection.status_host == host) & _Service.router_id.in_(lost)
            for host, contact in contacts.items()
            if (lost := _silence.lost_routers(contact, now))
        )
        agent_down.expire(
            context,
            self._providers,
            sa.or_(
                _Connection.status_host.in_(silent),
                _IS_NEW & _Connection.id.in_(overdue),
                *disputed,
                *self._inherited(list(gone), now - _TIME_TO_BUILD),
            ),
        )

    def _overdue(self, session: Session, now: datetime.datetime) -> list[str]:
        """Name the new connections that some host should have reported on."""
        query = sa.select(_Connection.id, _Connection.status_changed_at)
        # Upstream's server stores no time, so ours counts from the first look.
        self._new_since = {
            id_: created_at or self._new_since.get(id_, now)
            for id_, created_at in session.execute(query.where(_IS_NEW))
        }
        return [
            id_
            for id_, since in self._new_since.items()
            if now - since > _TIME_TO_REPORT
        ]

    def _inherited(
        self, gone: list[str], long_ago: datetime.datetime
    ) -> Iterator[sa.ColumnElement[bool]]:
        """Select what an agent of an earlier release reported as ACTIVE.

        Only routers count whose agents have all long been able to report under
        their own names.
        """
        changed_at = _Connection.status_changed_at
        reporting = _agent_hosts.reporting_since(long_ago)
        for driver, is_its_own in self._providers.with_services():
            if isinstance(driver, providers.HasStandbyHosts):
                others = driver.routers_outside(reporting, gone)
                yield (
                    (_Connection.status == constants.ACTIVE)
                    & _Connection.status_host.is_(None)
                    & (changed_at.is_(None) | (changed_at < long_ago))
                    & is_its_own
                    & _Service.router_id.not_in(others)
                )
