"""A connection's diagnostics, routes, reset and peer_config."""

from concurrent import futures
import dataclasses
from typing import Any

from neutron_lib import rpc
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log
import oslo_messaging

from neutron_vpnaas import constants
from neutron_vpnaas import exceptions
from neutron_vpnaas import policies
from neutron_vpnaas import wire
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.diagnostics import peer_config
from neutron_vpnaas.server.resources import _access
from neutron_vpnaas.server.resources.views import View

LOG = log.getLogger(__name__)

AGENT_TIMEOUT = 3
_STATUS_FIELDS = (
    "id",
    "status",
    "status_reason",
    "status_detail",
    "status_changed_at",
)
_TARGET = oslo_messaging.Target(
    topic=constants.DIAGNOSTICS_TOPIC, version=constants.RPC_VERSION
)


@dataclasses.dataclass(frozen=True)
class _Subject:
    view: View = dataclasses.field(repr=False)
    tunnel: hosting.StoredConnection
    driver: providers.Driver


class Diagnostics:
    def __init__(self, configured: providers.Providers) -> None:
        self._providers = configured

    def diagnostics(self, context: Context, connection_id: str) -> View:
        subject = self._find(context, connection_id, policies.DIAGNOSE)
        answer = _ask(context, subject, "get_connection_diagnostics")
        return {name: subject.view[name] for name in _STATUS_FIELDS} | answer

    def reset(self, context: Context, connection_id: str) -> View:
        subject = self._find(context, connection_id, policies.RESET)
        rows = (subject.tunnel.service, subject.tunnel.connection)
        if not all(row["admin_state_up"] for row in rows):
            raise exceptions.VPNConnectionNotRunning(
                id=connection_id, why="it or its service is disabled"
            )
        return _ask(context, subject, "reset_connection")

    def routes(self, context: Context, connection_id: str) -> View:
        subject = self._find(context, connection_id, policies.ROUTES)
        if subject.view["route_mode"] == constants.STATIC:
            raise exceptions.VPNInvalidField(
                field="route_mode",
                why="a policy-based connection has no routes to show",
            )
        return _ask(context, subject, "get_connection_routes")

    def peer_config(self, context: Context, connection_id: str) -> View:
        subject = self._find(
            context, connection_id, policies.PEER_CONFIG, policies.SEE_KEY
        )
        (router,) = wire.read_desired(_runnable(subject)).values()
        (service,) = router.services
        for row in service.unreadable:
            raise exceptions.VPNConnectionNotRunning(id=row.id, why=row.reason)
        return peer_config.render(service.connections[0])

    def _find(
        self, context: Context, connection_id: str, *rules: str
    ) -> _Subject:
        with db_api.CONTEXT_READER.using(context) as session:
            view = _access.connection(context, connection_id, *rules)
            (tunnel,) = hosting.connections(
                session, models.IPsecSiteConnection.id == view["id"]
            )
            driver = self._providers.driver_of(session, view["vpnservice_id"])
        return _Subject(view, tunnel, driver)


def _runnable(
    subject: _Subject, may_lack_secrets: bool = False
) -> list[dict[str, Any]]:
    """Give the connection as its agent gets it."""
    reply = replies.build(
        [subject.tunnel],
        subject.driver.check_networks,
        all_strict=not cfg.CONF.vpnaas.lenient_adopted_connections,
    )
    for _, why in reply.broken:
        if not (may_lack_secrets and why == replies.SECRET_LOST):
            raise exceptions.VPNConnectionNotRunning(
                id=subject.view["id"], why=why
            )
    return reply.services


def _ask(context: Context, subject: _Subject, method: str) -> View:
    """Ask all of an HA router's hosts at once. Only its primary knows."""
    _runnable(subject, may_lack_secrets=True)
    context, id_ = context.elevated(), subject.view["id"]
    router_id = subject.tunnel.service["router_id"]
    hosts = subject.driver.hosts(context, router_id)

    def call(host: str) -> View | None:
        agent = rpc.get_client(_TARGET).prepare(
            server=host,
            timeout=AGENT_TIMEOUT,
            retry=1,
            # The broker then says so at once if nobody has ever listened.
            transport_options=oslo_messaging.TransportOptions(
                at_least_once=True
            ),
        )
        answer: View | None = agent.call(
            context, method, router_id=router_id, connection_id=id_
        )
        return answer

    why = "no agent runs it yet" if hosts else "no agent hosts its router"
    pool = futures.ThreadPoolExecutor(max(len(hosts), 1))
    calls = {pool.submit(call, host): host for host in hosts}
    pool.shutdown(wait=False)
    try:
        for done in futures.as_completed(calls, AGENT_TIMEOUT + 1):
            if error := done.exception():
                LOG.warning("%s on %s: %r", method, calls[done], error)
                why = _complaint(error)
            elif answer := done.result():
                return answer
    except TimeoutError:
        why = "the message broker does not answer"
    raise exceptions.VPNAgentUnavailable(id=id_, why=why)


def _complaint(error: BaseException) -> str:
    if isinstance(error, oslo_messaging.MessagingTimeout):
        return f"its agent did not answer within {AGENT_TIMEOUT} s"
    if isinstance(error, oslo_messaging.exceptions.MessageUndeliverable):
        return "its agent is not running, or is too old for this request"
    if isinstance(error, oslo_messaging.MessageDeliveryFailure):
        return "the message broker does not answer"
    return "its agent could not reach the IKE daemon"
