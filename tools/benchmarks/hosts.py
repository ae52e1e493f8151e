"""What a thousand hosts cost the server, with simulated agents."""

import collections
from collections.abc import Callable
from collections.abc import Iterator
import contextlib
import json
import statistics
import time
from typing import Any

from tools.benchmarks import copies
from tools.benchmarks import rig
from tools.benchmarks import simulated_hosts
from tools.benchmarks import usage
from tools.benchmarks.fleet import Figures
from tools.lab import cloud
from tools.lab import errors
from tools.lab import neutron
from tools.lab import options
from tools.lab import ovn
from tools.lab import spec
from tools.lab import venvs
from tools.lab import waiting

# This is Neutron's default, which the lab turns off.
SERVER_OPTIONS: options.Options = {"DEFAULT": {"rpc_state_report_workers": 1}}

# An agent resyncs after this many seconds, on average.
_RESYNC = 54
_SETTLING = 6

_News = dict[str, Any]


def measure(
    on: rig.Rig, hosts: int, routers_each: int, runs: int, window: float
) -> Figures:
    """This ends the cloud's chassis. A steady run lasts `window` seconds."""
    simulated_hosts.add(on, hosts, routers_each)
    waiting.say(f"  Starting {hosts:,} agents")
    profile = on.cloud.spec.profile.upper()
    with _agents(on.cloud, hosts, _RESYNC) as news:
        time.sleep(_RESYNC)
        waiting.wait_until(
            lambda: len(news()["answered"]) == hosts, "all agents", _RESYNC, 1
        )
        # Their first passes and reports are not yet steady.
        time.sleep(_SETTLING)
        for _ in range(runs):
            for name, value in _steady(on.cloud, news, window):
                yield f"{profile}, steady: {name}", value
    for _ in range(runs):
        for name, value in _start_at_once(on.cloud, hosts):
            yield f"{profile}, start: {name}", value


def _steady(
    on: cloud.Cloud, news: Callable[[], _News], window: float
) -> Figures:
    marked, before = _marked_down(on), _cpu(on, news())
    started = time.monotonic()
    time.sleep(window)
    seen = news()
    seconds = time.monotonic() - started
    for name, cpu in _cpu(on, seen).items():
        yield f"{name}, cores", (cpu - before[name]) / seconds
    for method, times in _times(seen["calls"]).items():
        yield f"{method}, calls a second", len(times) / seconds
        yield f"{method}, median ms", 1000 * statistics.median(times)
        yield f"{method}, worst ms", 1000 * max(times)
    yield from _faults(on, seen["calls"], marked)


def _start_at_once(on: cloud.Cloud, hosts: int) -> Figures:
    """Every status is as after a power cut, and so has to be reported."""
    on.database.sql(
        "UPDATE vpnservices SET status = 'DOWN';"
        "UPDATE ipsec_site_connections SET status = 'DOWN', up_since = NULL,"
        " status_reason = 'AGENT_DOWN', status_detail = '', was_active = 1,"
        " status_host = NULL, observed_generation = NULL"
    )
    down = "SELECT 1 FROM ipsec_site_connections WHERE status_host IS NULL"
    marked, before = _marked_down(on), _cpu(on, {"cpu": 0})
    with _agents(on, hosts, 0) as news:
        seconds = rig.seconds_until(
            lambda: not on.database.sql(f"{down} LIMIT 1"), "all", interval=1
        )
        seen = news()
        for name, cpu in _cpu(on, seen).items():
            yield f"{name}, CPU-s", cpu - before[name]
    if on.database.sql(
        "SELECT 1 FROM ipsec_site_connections WHERE status != 'ACTIVE' LIMIT 1"
    ):
        raise errors.LabError("A connection is not ACTIVE")
    yield "half have their state, s", statistics.median(seen["answered"])
    yield "all have their state, s", max(seen["answered"])
    yield "all statuses are stored, s", seconds
    for method, times in _times(seen["calls"]).items():
        yield f"{method}, count", len(times)
        yield f"{method}, worst s", max(times)
    yield from _faults(on, seen["calls"], marked)


def _times(calls: list[Any]) -> dict[str, list[float]]:
    found = collections.defaultdict(list)
    for method, outcome in calls:
        if isinstance(outcome, float):
            found[method].append(outcome)
    return dict(sorted(found.items()))


def _faults(on: cloud.Cloud, calls: list[Any], marked: int) -> Figures:
    failures = [each for _, each in calls if isinstance(each, str)]
    for text, count in collections.Counter(failures).most_common(3):
        waiting.say(f"  {count} times: {text}")
    yield "failed calls, count", len(failures)
    yield "connections marked AGENT_DOWN, count", _marked_down(on) - marked
    kind = "VPN Agent" if on.spec.profile == "ovn" else "L3 agent"
    dead = {
        agent["host"]
        for agent in on.api.list("agents", agent_type=kind)
        if not agent["alive"]
    }
    yield "agents listed as dead, count", len(dead - {on.chassis[0].name})


def _marked_down(on: cloud.Cloud) -> int:
    (row,) = on.database.sql(
        "SELECT SUM(times) AS n FROM vpn_connection_history"
        " WHERE status_reason = 'AGENT_DOWN'"
    )
    return int(row["n"] or 0)


def _cpu(on: cloud.Cloud, seen: _News) -> dict[str, float]:
    found = {
        name: usage.of(on.services[name]).cpu
        for name in (*on.servers, "mariadb", "rabbitmq")
    }
    # Neutron's own worker for heartbeats is in the same process group.
    pid = on.controller.run("pgrep", "--full", "rpc reports worke[r]").stdout
    fields = on.controller.read(f"/proc/{int(pid)}/stat").rpartition(")")[2]
    found["state reports"] = sum(map(int, fields.split()[11:13])) / 100
    found["rpc"] -= found["state reports"]
    return found | {"the simulation": seen["cpu"]}


@contextlib.contextmanager
def _agents(
    on: cloud.Cloud, hosts: int, seconds: float
) -> Iterator[Callable[[], _News]]:
    """Start them within these seconds. Give what asks them for news."""
    path = neutron.config_file("simulated")
    on.controller.write(path, options.render(spec.host_options("false")))
    plan = {
        "hosts": [copies.host_name(n) for n in range(1, hosts + 1)],
        "southbound": ovn.SOUTHBOUND if on.spec.profile == "ovn" else None,
        "seconds": seconds,
    }
    with on.controller.spawn(
        *("env", f"--chdir={venvs.SOURCE}", "python3", "-BWignore"),
        *("-m", "tools.lab.guest.simulated_agents", "--config-file", path),
    ) as process:

        def ask(line: str = "") -> str:
            assert process.stdout
            print(line, file=process.stdin, flush=True)
            if not (answer := process.stdout.readline()):
                raise errors.LabError("The simulated agents have ended")
            return answer

        ask(json.dumps(plan))
        yield lambda: json.loads(ask())
