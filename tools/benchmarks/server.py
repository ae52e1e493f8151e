"""The CPU that the agents' calls and a list cost the server."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import functools
import time

from tools.benchmarks import copies
from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.benchmarks.fleet import Figures
from tools.lab import broker
from tools.lab import errors
from tools.lab import options
from tools.lab import venvs

_FETCH, _UPDATE = "get_vpn_services_on_host", "update_status"
_NOTIFYING: options.Options = {
    "oslo_messaging_notifications": {"driver": "messagingv2"}
}

# It gives the number of services, and the bytes that were exchanged.
_Call = Callable[[str], list[int]]


def calls(on: rig.Rig, counts: Sequence[int], runs: int) -> Figures:
    """All services are on one router."""
    with _in_place_of_agent(on) as call:
        real, _ = call(_FETCH)
        for count in counts:
            _multiply(on, count - real)
            _expect(call, count)
            yield from _costs(on, call, count, runs)
            if _is_recent(on) and count == counts[0]:
                yield from _notifying(on, call, count, runs)


def resync(on: rig.Rig, count: int, runs: int) -> Figures:
    """Each service has a router of its own."""
    if not _is_recent(on):
        raise errors.LabError("That release has no resync with digests")
    name = f"{on.cloud.spec.profile.upper()}: {{}}, {count:,} routers"
    with _in_place_of_agent(on) as call:
        copies.beside(on, count - 1)
        _expect(call, count)
        for method in (_FETCH, "sync", "report"):
            job = functools.partial(call, method)
            for cpu, seconds in _measure(on, job, count, runs, method):
                yield f"{name.format(method)}, CPU-s", cpu
                yield f"{name.format(method)}, s", seconds
        # The reports have changed every router.
        call("sync")
        yield f"{name.format('sync')}, kB", call("sync")[1] / 1000


@contextlib.contextmanager
def _in_place_of_agent(on: rig.Rig) -> Iterator[_Call]:
    """This ends the cloud's agent, which would try to run the copies."""
    cloud, host = on.cloud, on.host()
    host.agent.kill()
    # Their timers would mark the copies as down, and put them into OVN.
    for name in cloud.servers.keys() & {"periodic", "maintenance"}:
        cloud.servers[name].kill()
    script = f"{venvs.SOURCE}/tools/lab/guest/agent_calls.py"
    argv = ("python3", "-PWignore", script, broker.TRANSPORT_URL, host.name)
    with cloud.controller.spawn(*argv, cloud.spec.profile) as agent:

        def call(method: str) -> list[int]:
            assert agent.stdout
            print(method, file=agent.stdin, flush=True)
            return list(map(int, agent.stdout.readline().split()))

        yield call


def _expect(call: _Call, count: int) -> None:
    if call(_FETCH)[0] != count:
        raise errors.LabError(f"The server has not {count} services")


def _is_recent(on: rig.Rig) -> bool:
    """Say whether the server has RPC 1.6, which came with this table."""
    query = "SHOW TABLES LIKE 'vpn_pending_notifications'"
    return bool(on.cloud.database.sql(query))


def _costs(on: rig.Rig, call: _Call, count: int, runs: int) -> Figures:
    methods = [_FETCH, _UPDATE]
    if _is_recent(on):
        methods += ["report", "sync"]
    work: dict[str, Callable[[], object]] = {
        method: functools.partial(call, method) for method in methods
    }
    work["list"] = functools.partial(on.api.list, rig.CONNECTIONS)
    for name, job in work.items():
        for cpu, seconds in _measure(on, job, count, runs, name):
            yield f"{name}, {count:,} services, CPU-s", cpu
            yield f"{name}, {count:,} services, s", seconds
    if "sync" in work:
        yield f"sync, {count:,} services, kB", call("sync")[1] / 1000


def _measure(
    on: rig.Rig, job: Callable[[], object], count: int, runs: int, name: str
) -> Iterator[tuple[float, float]]:
    """Give each run's CPU and time. The kernel counts CPU in steps of 10 ms.

    So a run is the mean of several calls. Their number is odd, which leaves
    every connection with the other status.
    """
    times = 5 if count <= 1000 and on.cloud.spec.server.is_ours else 1
    # The first call also loads code and fills caches.
    job()
    for _ in range(runs):
        active, before, start = _active(on), _cpu(on), time.monotonic()
        for _ in range(times):
            job()
        seconds, cpu = time.monotonic() - start, _cpu(on) - before
        changed = abs(_active(on) - active)
        if name in (_UPDATE, "report") and changed != count:
            raise errors.LabError(f"Only {changed} statuses changed")
        yield cpu / times, seconds / times


def _notifying(on: rig.Rig, call: _Call, count: int, runs: int) -> Figures:
    """Report with messagingv2. The process that reports is then killed."""
    cloud, name = on.cloud, f"{_UPDATE} with messagingv2, {count:,} services"
    server, timers = cloud.servers["rpc"], cloud.servers["periodic"]
    server.configure(_NOTIFYING)
    server.kill()
    server.start()
    reports = []
    for cpu, seconds in _measure(
        on, lambda: reports.append(call(_UPDATE)), count, runs, _UPDATE
    ):
        yield f"{name}, CPU-s", cpu
        yield f"{name}, s", seconds
    server.kill()
    # The agent has been ended, but must not be taken for dead.
    patient: options.Options = {"DEFAULT": {"agent_down_time": 3600}}
    timers.configure(options.merge(_NOTIFYING, patient))
    timers.start()
    stored = _pending(on)
    rig.seconds_until(lambda: _pending(on) < stored, "a start", interval=0.5)
    share = _pending(on) / stored
    seconds = rig.seconds_until(lambda: not _pending(on), "all", interval=0.5)
    timers.kill()
    server.configure({})
    server.start()
    sent = sum(
        each["event_type"].endswith(".status_change")
        and "AGENT_DOWN" not in str(each["payload"])
        for each in cloud.notifications()
    )
    if sent != count * len(reports):
        raise errors.LabError(f"{sent} of {count * len(reports)} were sent")
    yield "Sending 1,000 notifications, s", seconds * 1000 / (sent * share)


def _pending(on: rig.Rig) -> int:
    query = "SELECT id FROM vpn_pending_notifications"
    return len(on.cloud.database.sql(query))


def _cpu(on: rig.Rig) -> float:
    """Upstream also answers agents in its API workers."""
    return sum(usage.of(on.cloud.servers[n]).cpu for n in ("api", "rpc"))


def _active(on: rig.Rig) -> int:
    query = "SELECT id FROM ipsec_site_connections WHERE status = 'ACTIVE'"
    return len(on.cloud.database.sql(query))


def _multiply(on: rig.Rig, count: int) -> None:
    """Each copy has a connection and two policies of its own."""
    service, connection = on.service_id, on.connection_id
    shown = on.api.show(rig.CONNECTIONS, connection)
    links = ("vpnservice_id", "ikepolicy_id", "ipsecpolicy_id")
    for table, key, row_id, *linked in (
        ("vpnservices", "id", service),
        ("providerresourceassociations", "resource_id", service),
        ("ikepolicies", "id", shown["ikepolicy_id"]),
        ("ipsecpolicies", "id", shown["ipsecpolicy_id"]),
        ("ipsec_site_connections", "id", connection, *links),
        ("ipsecpeercidrs", "ipsec_site_connection_id", connection),
    ):
        on.cloud.database.copy_rows(table, key, row_id, count, *linked)
    if _is_recent(on):
        # Rows that are all alike would be cheaper to write than real ones.
        on.cloud.database.sql(
            "UPDATE ipsec_site_connections SET seconds_up = CRC32(id) % 9999,"
            " status_changes = CRC32(id) % 99"
        )
