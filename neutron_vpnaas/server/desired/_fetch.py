"""Reading what one host has to run."""

from collections.abc import Collection
from collections.abc import Mapping
import dataclasses
from typing import Any

from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_config import cfg
from oslo_log import log
import sqlalchemy as sa
from sqlalchemy.orm import Session

from neutron_vpnaas import wire
from neutron_vpnaas.db import hosting
from neutron_vpnaas.db import models
from neutron_vpnaas.db import statuses
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import providers
from neutron_vpnaas.server.desired import _digests
from neutron_vpnaas.server.desired import replies
from neutron_vpnaas.server.status import rules
from neutron_vpnaas.server.status import store

LOG = log.getLogger(__name__)

_Service = models.VPNService


@dataclasses.dataclass(frozen=True)
class Request:
    host: str
    # None asks for all of the host's routers.
    router_ids: Collection[str] | None
    # The L3 routers that have a namespace on the host.
    forwarding: Collection[str]
    # This is None for an agent of an earlier release.
    capabilities: Collection[str] | None
    # The digests of the routers that the agent has. None asks for no digests.
    known: frozenset[str] | None = None


@retried
def read(
    context: Context, configured: providers.Providers, request: Request
) -> tuple[dict[str, Any], bool]:
    """Build the reply to sync.

    For a request of all routers, also say whether a status of the host is
    about a router that has left it.
    """
    has_departed = False
    answer: dict[str, Any] = {"services": [], "withheld": []}
    if request.capabilities is not None:
        answer |= {"revisions": {}, "wiring": {}}
    if request.known is not None:
        answer |= {"unchanged": [], "digests": {}}
    for driver, among in configured.with_services():
        if request.router_ids is not None:
            among &= _Service.router_id.in_(request.router_ids)
        # A replica may lag behind the cast that caused this call.
        with db_api.CONTEXT_WRITER.using(context) as session:
            is_here = _Service.router_id.in_(
                _routers(context, driver, request)
            )
            found, unchanged, digests = _unknown(
                session, driver, among & is_here, request
            )
            if request.router_ids is None:
                has_departed |= statuses.has_any_from(
                    session, request.host, among & ~is_here
                )
            reply = replies.build(
                found,
                driver.check_networks,
                not cfg.CONF.vpnaas.lenient_adopted_connections,
                request.capabilities or (),
            )
            answer["services"] += reply.services
            forwarding = set(request.forwarding) - unchanged.keys()
            answer["withheld"] += _withheld(session, reply, among, forwarding)
            if request.capabilities is not None:
                answer["revisions"] |= {
                    each.connection["id"]: wire.write_revision(each.connection)
                    for each in found
                }
                if found and isinstance(driver, providers.HasWiring):
                    answer["wiring"] |= driver.wiring(session, _served(reply))
        if request.known is not None:
            answer["unchanged"] += unchanged.values()
            answer["digests"] |= _services_by_digest(reply, digests)
        if reply.broken:
            _mark_broken(context, request.host, reply)
    return answer, has_departed


def _routers(
    context: Context, driver: providers.Driver, request: Request
) -> sa.Select[Any]:
    if (
        request.router_ids is None
        and isinstance(driver, providers.FindsRouters)
        # A subclass may have its own idea of a host's routers.
        and _digests.is_ours(driver.routers_on)
    ):
        return driver.find_routers(context, request.host)
    return driver.routers_on(context, request.host)


def _unknown(
    session: Session,
    driver: providers.Driver,
    among: sa.ColumnElement[bool],
    request: Request,
) -> tuple[list[hosting.StoredConnection], dict[str, str], dict[str, str]]:
    """Read the routers that the agent lacks.

    Also give the digests of those that it has, and of those that it lacks.
    """
    if request.known is None:
        return hosting.connections(session, among), {}, {}
    every = _digests.by_router(
        session, driver, among, request.capabilities or ()
    )
    had = {id_: each for id_, each in every.items() if each in request.known}
    lacked = {id_: each for id_, each in every.items() if id_ not in had}
    if had and not lacked:
        return [], had, lacked
    if had:
        among &= _Service.router_id.in_(list(lacked))
    return hosting.connections(session, among), had, lacked


def _services_by_digest(
    reply: replies.Reply, digests: Mapping[str, str]
) -> dict[str, list[str]]:
    """Leave out each router with a connection that cannot run.

    So it is read at every fetch, which withholds and marks that connection.
    """
    broken = _with_broken(reply)
    found: dict[str, list[str]] = {}
    for service in reply.services:
        router_id = service["router_id"]
        if router_id in digests and router_id not in broken:
            found.setdefault(digests[router_id], []).append(service["id"])
    return found


def _with_broken(reply: replies.Reply) -> set[str]:
    return {each.service["router_id"] for each, _ in reply.broken}


def _served(reply: replies.Reply) -> set[str]:
    return {service["router_id"] for service in reply.services}


def _withheld(
    session: Session,
    reply: replies.Reply,
    among: sa.ColumnElement[bool],
    forwarding: set[str],
) -> list[dict[str, Any]]:
    """Describe the connections that the reply lacks, of the host's routers."""
    served = _served(reply)
    in_part = served & _with_broken(reply)
    if not (router_ids := in_part | (forwarding - served)):
        return []
    sent = wire.read_statuses(reply.services)
    found = hosting.subnets(
        session, among & _Service.router_id.in_(router_ids)
    )
    return [replies.withheld(c) for c in found if c.connection_id not in sent]


def _mark_broken(context: Context, host: str, reply: replies.Reply) -> None:
    changes = rules.after_reply(reply, host)
    for stored, reason in reply.broken:
        connection_id = stored.connection["id"]
        LOG.log(
            log.WARNING if connection_id in changes.connections else log.DEBUG,
            "Router %s: VPN connection %s cannot run: %s",
            stored.service["router_id"],
            connection_id,
            reason,
        )
    with store.recording(context) as recorder:
        recorder.store(changes)
