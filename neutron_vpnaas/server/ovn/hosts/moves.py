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
from neutron_vpnaas.db import statuses
from neutron_vpnaas.db.retry import retried
from neutron_vpnaas.server import neutron_facts
from neutron_vpnaas.server.desired import notifier
from neutron_vpnaas.server.ovn.hosts import _evacuation
from neutron_vpnaas.server.ovn.hosts import _reach
from neutron_vpnaas.server.ovn.hosts import liveness
from neutron_vpnaas.server.ovn.hosts import ports

LOG = log.getLogger(__name__)

# As many as an agent works on at once.
_BATCH = 8

# The reason, by the id of each router whose tunnels stay where they were.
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
    live = {agent.id for agent in _reach.usable(liveness.agents())}
    failures: Failures = {}

    def to_one_host(queue: Sequence[Move]) -> None:
        # Each batch of ports makes ovn-northd recompute, so tunnels that are
        # down already all go in the first.
        if down := [move for move in queue if move.old_agent_id not in live]:
            _move_batch(down, failures, is_working=False)
        working = [move for move in queue if move.old_agent_id in live]
        for start in range(0, len(working), _BATCH):
            batch = working[start : start + _BATCH]
            _move_batch(batch, failures, is_working=True)

    _side_by_side(functools.partial(to_one_host, q) for q in by_host.values())
    return failures


def _move_batch(
    batch: Sequence[Move], failures: Failures, is_working: bool
) -> None:
    context = neutron_context.get_admin_context()
    host = batch[0].new.host
    old_hosts: dict[Move, set[str]] = {}
    for move in batch:
        try:
            hosts = ports.hosts(context, move.router_id)
            if _rebind(
                context, move.router_id, move.old_agent_id, move.new.id
            ):
                old_hosts[move] = hosts - {host}
            else:
                failures[move.router_id] = "its agent or its VPN has changed"
        except Exception as error:
            LOG.exception("Router %s: cannot rebind its VPN", move.router_id)
            failures[move.router_id] = f"cannot rebind it: {error}"
    router_ids = [move.router_id for move in old_hosts]
    unready: list[str] = []
    if is_working:
        # A working tunnel stays where it is until the new host is ready.
        unready = notifier.prepare(context, host, router_ids)
    elif router_ids:
        _start_at_once(context, router_ids, host)
    jobs = []
    for move, hosts in old_hosts.items():
        if move.router_id in unready:
            failures[move.router_id] = f"the agent on {host} did not get ready"
            jobs.append(functools.partial(_undo, move))
        else:
            if is_working and _awaits_peers(context, move.router_id):
                # The old daemon needs the ports to say that its SAs end.
                # A peer that takes no calls then knows that it must initiate.
                for old_host in hosts:
                    notifier.router_leaves(context, old_host, move.router_id)
            jobs.append(functools.partial(_finish, move, hosts, failures))
    _side_by_side(jobs)


def _start_at_once(context: Context, router_ids: list[str], host: str) -> None:
    try:
        _evacuation.take_ports(context, router_ids, host)
    except Exception as error:
        LOG.warning("VPN ports will move one by one, because of %r", error)
    notifier.routers_added(context, host, router_ids)


@retried
def _awaits_peers(context: Context, router_id: str) -> bool:
    with db_api.CONTEXT_WRITER.using(context) as session:
        return statuses.has_active_responder(session, router_id)


def _undo(move: Move) -> None:
    context = neutron_context.get_admin_context()
    assert move.old_agent_id
    _rebind(context, move.router_id, move.new.id, move.old_agent_id)
    # The new agent may have fetched all its work, and so the ports.
    ports.follow(context, move.router_id)
    dismiss(context, move.router_id, [move.new.host])


def _finish(move: Move, old_hosts: Iterable[str], failures: Failures) -> None:
    context = neutron_context.get_admin_context()
    try:
        ports.follow(context, move.router_id)
    except Exception as error:
        # The new host's next fetch moves them.
        LOG.exception("Router %s: cannot move its VPN ports", move.router_id)
        failures[move.router_id] = (
            f"it is bound, but its ports are not: {error}"
        )
    else:
        dismiss(context, move.router_id, old_hosts)
        LOG.info("Router %s: VPN is on %s", move.router_id, move.new.host)


def dismiss(context: Context, router_id: str, hosts: Iterable[str]) -> None:
    """Tell these hosts to drop the router, unless it has come back to them."""
    told = set(hosts) - ports.hosts(context, router_id)
    for host in told:
        notifier.router_removed(context, host, router_id)
    # Its return may also have crossed with that message.
    for host in told & ports.hosts(context, router_id):
        notifier.routers_added(context, host, [router_id])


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
        if not bindings.gateway(session, router_id):
            return False
        bindings.bind(session, router_id, agent_id)
        return True


def _side_by_side(jobs: Iterable[Callable[[], None]]) -> None:
    with futures.ThreadPoolExecutor(_BATCH) as pool:
        for job in [pool.submit(job) for job in jobs]:
            if error := job.exception():
                LOG.error("A VPN's move is unfinished", exc_info=error)
