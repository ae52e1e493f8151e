"""What the agents of both profiles call."""

from collections.abc import Mapping
from collections.abc import Sequence
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log
import oslo_messaging

from neutron_vpnaas import _source
from neutron_vpnaas import constants
from neutron_vpnaas.db import _agent_hosts
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import _turns
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import _fetch
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.monitoring import _usage
from neutron_vpnaas.server.status import _reports
from neutron_vpnaas.server.status import agent_down
from neutron_vpnaas.server.status import rules

LOG = log.getLogger(__name__)


class Endpoint:
    """Every public method can be called over the wire."""

    target = oslo_messaging.Target(version=constants.RPC_VERSION_KNOWN)

    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured
        self._turns = _turns.Turns(cfg.CONF.database.max_pool_size or 0)
        _source.digest()

    def get_vpn_services_on_host(
        self, context: Context, host: str
    ) -> list[dict[str, Any]]:
        """Give all that the host has to run, whichever project is asking."""
        return list(self.sync(context, host)["services"])

    def get_vpn_services_on_routers(
        self, context: Context, host: str, router_ids: list[str]
    ) -> list[dict[str, Any]]:
        """Give what the host has to run for these routers, and place none."""
        return list(self.sync(context, host, router_ids)["services"])

    def sync(
        self,
        context: Context,
        host: str,
        router_ids: list[str] | None = None,
        forwarding: Sequence[str] = (),
        capabilities: Sequence[str] | None = None,
        resync_interval: int | None = None,
        known: Sequence[str] | None = None,
    ) -> dict[str, Any]:
        """Give the services to run, and the subnets of other connections.

        `forwarding` names the L3 routers that have a namespace on the host.
        The host must filter their traffic even if it runs no tunnel for them.

        An agent that names its capabilities also gets each connection's
        revision, and each OVN router's wiring. Its statuses expire if it stops
        calling every `resync_interval` seconds.

        When it asks for all routers, it may pass the digests of earlier
        replies as `known`. Those that still hold come back as `unchanged`, in
        place of their services. `digests` has the ids of the services that
        each new digest stands for.
        """
        is_resync = router_ids is None and capabilities is not None
        request = _fetch.Request(
            *(host, router_ids, forwarding, capabilities),
            frozenset(known) if is_resync and known is not None else None,
        )
        context = context.elevated()
        with self._turns.take():
            _note_fetch(context, host, capabilities, resync_interval)
            return _answer(context, self._providers, request)

    def report(
        self,
        context: Context,
        host: str,
        status: object,
        released: Sequence[str] = (),
    ) -> None:
        """Store what a host has seen.

        `released` names routers whose tunnels the host no longer runs,
        although it still has the routers, as after a VRRP failover.
        """
        context = context.elevated()
        with self._turns.take():
            if entries := rules.by_service(status):
                _reports.take(context, self._providers, host, entries)
            if released:
                _reports.release(context, self._providers, host, released)

    def report_usage(
        self, context: Context, host: str, usage: Mapping[str, Any]
    ) -> None:
        """Add to the statistics. Each connection has an epoch and totals."""
        with self._turns.take():
            _usage.take(context.elevated(), host, usage)

    def stepped_down(
        self,
        context: Context,
        host: str,
        router_id: str,
        sa_ages: Mapping[str, float],
    ) -> None:
        """Tell the router's other hosts of the SAs that this one abandoned.

        `sa_ages` has the seconds since each connection's IKE SA was made.
        """
        context = context.elevated()
        others = {
            other
            for driver, _ in self._providers.with_services()
            for other in driver.hosts(context, router_id)
        }
        for other in sorted(others - {host}):
            notifier.rival_stepped_down(context, other, router_id, sa_ages)

    def update_status(self, context: Context, status: object) -> None:
        """Store what an agent of an earlier release has seen."""
        with self._turns.take():
            _reports.take_unnamed(context, rules.by_service(status))


def _answer(
    context: Context, configured: providers.Providers, request: _fetch.Request
) -> dict[str, Any]:
    host, router_ids = request.host, request.router_ids
    if router_ids is None:
        for driver, _ in configured.with_services():
            driver.offer_routers(context, host)
    reply, has_departed = _fetch.read(context, configured, request)
    served = {service["router_id"] for service in reply["services"]}
    # An agent also asks about a router that has just been taken from it.
    if absent := set(router_ids or ()) - served:
        agent_down.mark_down(context, configured, absent)
    if request.capabilities is None and router_ids is None:
        _reports.disown(context, host)
    elif absent or has_departed:
        _reports.release_departed(context, configured, host)
    return reply


@retried
def _note_fetch(
    context: Context,
    host: str,
    capabilities: Sequence[str] | None,
    resync_interval: int | None,
) -> None:
    with db_api.CONTEXT_WRITER.using(context) as session:
        _agent_hosts.note_fetch(session, host, capabilities, resync_interval)
