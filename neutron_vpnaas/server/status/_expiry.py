"""The timer's job of finding statuses that no live host stands behind.

Both profiles run it, and only while the control plane works.
"""

from collections.abc import Mapping
import datetime

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_utils import timeutils
import sqlalchemy as sa

from neutron_vpnaas import constants
from neutron_vpnaas.db import _agent_hosts
from neutron_vpnaas.db import models
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.status import _silence
from neutron_vpnaas.server.status import agent_down

_Service = models.VPNService
_Connection = models.IPsecSiteConnection
# Any working agent has reported by then. Upstream's takes a minute.
_TIME_TO_REPORT = datetime.timedelta(minutes=2)


class Expiry:
    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured
        self._dead_since: dict[str, datetime.datetime] = {}

    def run(self, context: Context, dead: Mapping[str, str | None]) -> None:
        """`dead` has the host, if known, of each agent without heartbeats."""
        now = timeutils.utcnow().replace(microsecond=0)
        self._dead_since = {
            id_: self._dead_since.get(id_, now) for id_ in dead
        }
        with db_api.CONTEXT_WRITER.using(context) as session:
            contacts = _agent_hosts.contacts(session)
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
        agent_down.expire(
            context,
            self._providers,
            _Connection.status_host.in_(silent)
            | self._unreported(list(gone), now - _TIME_TO_REPORT),
        )

    def _unreported(
        self, gone: list[str], long_ago: datetime.datetime
    ) -> sa.ColumnElement[bool]:
        """Select the connections that some host should have reported on."""
        changed_at = _Connection.status_changed_at
        due = [
            (_Connection.status == constants.PENDING_CREATE)
            & _Connection.status_reason.is_(None)
        ]
        reporting = _agent_hosts.reporting_since(long_ago)
        for driver, is_its_own in self._providers.with_services():
            if isinstance(driver, providers.HasStandbyHosts):
                # An agent of an earlier release said ACTIVE, and none is left.
                others = driver.routers_outside(reporting, gone)
                due.append(
                    (_Connection.status == constants.ACTIVE)
                    & is_its_own
                    & _Service.router_id.not_in(others)
                )
        return (
            _Connection.status_host.is_(None)
            & (changed_at.is_(None) | (changed_at < long_ago))
            & sa.or_(*due)
        )
