"""The CPU that the agents' calls and a list cost the server."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
import functools
import time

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
    """This ends the cloud's agent, which would try to run the copies."""
    cloud, host = on.cloud, on.host()
    host.agent.kill()
    # Its timers would mark the copies as down.
    cloud.servers["periodic"].kill()
    script = f"{venvs.SOURCE}/tools/lab/guest/agent_calls.py"
    argv = ("python3", "-PWignore", script, broker.TRANSPORT_URL, host.name)
    with cloud.controller.spawn(*argv) as agent:

        def call(method: str) -> list[int]:
            assert agent.stdout
            print(method, file=agent.stdin, flush=True)
            return list(map(int, agent.stdout.readline().split()))

        real, _ = call(_FETCH)
        for count in counts:
            _multiply(on, count - real)
            if call(_FETCH)[0] != count:
                raise errors.LabError(f"The server has not {count} services")
            yield from _costs(on, call, count, runs)
            if cloud.spec.server.is_ours and count == counts[0]:
                yield from _notifying(on, call, count, runs)


def _costs(on: rig.Rig, call: _Call, count: int, runs: int) -> Figures:
    methods = [_FETCH, _UPDATE]
    if on.cloud.spec.server.is_ours:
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


def _multiply(on: rig.Rig, copies: int) -> None:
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
        on.cloud.database.copy_rows(table, key, row_id, copies, *linked)
    if on.cloud.spec.server.is_ours:
        # Rows that are all alike would be cheaper to write than real ones.
        on.cloud.database.sql(
            "UPDATE ipsec_site_connections SET seconds_up = CRC32(id) % 9999,"
            " status_changes = CRC32(id) % 99"
        )
