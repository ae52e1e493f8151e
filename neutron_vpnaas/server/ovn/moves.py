"""Moving routers between agents: the binding, the agents and the ports."""

import collections
from collections.abc import Callable
from collections.abc import Iterable
from collections.abc import Sequence
from concurrent import futures
import dataclasses
import functools

from neutron_lib import context as neutron_context
from neutron_lib.context import Context
from neutron_lib.db import api as db_api
from oslo_log import log

from neutron_vpnaas.db import bindings
from neutron_vpnaas.db import usage
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server import notifier
from neutron_vpnaas.server.ovn import liveness
from neutron_vpnaas.server.ovn import placement

LOG = log.getLogger(__name__)

# As many as an agent works on at once.
_BATCH = 8

# The reason, by the id of each router that stays where it was.
Failures = dict[str, str]


@dataclasses.dataclass(frozen=True)
class Move:
    router_id: str
    # None if the router has no agent.
    old_agent_id: str | None
    new: liveness.Agent


def carry_out(moves: Iterable[Move]) -> Failures:
    """Move them side by side. A router always keeps one agent or the other."""
    by_host = collections.defaultdict(list)
    for move in moves:
        by_host[move.new.host].append(move)
    live = {agent.id for agent in liveness.agents() if agent.alive}
    failures: Failures = {}

    def to_one_host(queue: Sequence[Move]) -> None:
        for start in range(0, len(queue), _BATCH):
            _move_batch(queue[start : start + _BATCH], live, failures)

    _side_by_side(functools.partial(to_one_host, q) for q in by_host.values())
    return failures


def _move_batch(
    batch: Sequence[Move], live: set[str], failures: Failures
) -> None:
    context = neutron_context.get_admin_context()
    host = batch[0].new.host
    old_hosts: dict[Move, set[str]] = {}
    for move in batch:
        try:
            hosts = placement.hosts(context, move.router_id)
            if _rebind(
                context, move.router_id, move.old_agent_id, move.new.id
            ):
                old_hosts[move] = hosts - {host}
            else:
                failures[move.router_id] = "its agent or its VPN has changed"
        except Exception as error:
            LOG.exception("Router %s: cannot rebind its VPN", move.router_id)
            failures[move.router_id] = f"cannot rebind it: {error}"
    # A working tunnel stays where it is until the new host is ready.
    working = [move for move in old_hosts if move.old_agent_id in live]
    notifier.routers_added(
        context, host, [m.router_id for m in old_hosts if m not in working]
    )
    unready = notifier.prepare(context, host, [m.router_id for m in working])
    jobs = []
    for move, hosts in old_hosts.items():
        if move.router_id in unready:
            failures[move.router_id] = f"the agent on {host} did not get ready"
            jobs.append(functools.partial(_undo, move))
        else:
            jobs.append(functools.partial(_finish, move, hosts))
    _side_by_side(jobs)


def _undo(move: Move) -> None:
    context = neutron_context.get_admin_context()
    assert move.old_agent_id
    if _rebind(context, move.router_id, move.new.id, move.old_agent_id):
        notifier.router_removed(context, move.new.host, move.router_id)
        # Either agent may have fetched its work in the meantime.
        for host in placement.hosts(context, move.router_id):
            notifier.routers_added(context, host, [move.router_id])
            placement.move_ports(context, move.router_id, host)


def _finish(move: Move, old_hosts: Iterable[str]) -> None:
    context = neutron_context.get_admin_context()
    host = move.new.host
    try:
        placement.move_ports(context, move.router_id, host)
        # A later move may have overtaken this one.
        for current in placement.hosts(context, move.router_id) - {host}:
            placement.move_ports(context, move.router_id, current)
    finally:
        for old_host in old_hosts:
            notifier.router_removed(context, old_host, move.router_id)
    LOG.info("Router %s: VPN is on %s", move.router_id, host)


@retried
def _rebind(
    context: Context, router_id: str, expected: str | None, agent_id: str
) -> bool:
    """Of two servers that try the same move, only one gets True."""
    with db_api.CONTEXT_WRITER.using(context) as session:
        neutron_facts.lock_router(session, router_id)
        if bindings.agent_of(session, router_id) != expected:
            return False
        bindings.unbind(session, router_id)
        # Older releases left a binding behind with the last service.
        if not usage.service_on_router(session, router_id):
            return False
        bindings.bind(session, router_id, agent_id)
        return True


def _side_by_side(jobs: Iterable[Callable[[], None]]) -> None:
    with futures.ThreadPoolExecutor(_BATCH) as pool:
        for job in [pool.submit(job) for job in jobs]:
            if error := job.exception():
                # The new agent's next fetch brings the ports to it.
                LOG.error("A VPN's move is unfinished", exc_info=error)
