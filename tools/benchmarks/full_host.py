"""What a thousand routers, each with a live tunnel, cost one agent."""

from collections.abc import Iterator
import contextlib
import itertools
import time

from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.benchmarks.fleet import Figures
from tools.lab import errors
from tools.lab import full_host
from tools.lab import venvs
from tools.lab import waiting

_PINGS_A_SECOND = 500
_SAMPLE_SECONDS = 10


def measure(on: full_host.Cloud, runs: int, idle_minutes: int) -> Figures:
    yield from start(on)
    # The first finds no record that the namespaces are as they should be.
    yield from restart(on, "first restart")
    yield from idle(on, idle_minutes)
    for _ in range(runs):
        yield from restart(on, "restart")
    for _ in range(3 * runs):
        yield from change(on)


def start(on: full_host.Cloud) -> Figures:
    count = len(on.routers)
    rig.load(on.far, "%any", [(full_host.PEER_CIDRS, full_host.LOCAL_CIDRS)])
    on.serve(rig.KEY)
    waiting.say(f"  Bringing up {count} tunnels")
    on.agent.start(wait=False)
    seconds = rig.seconds_until(
        lambda: on.tell("active") == count, f"{count} tunnels", interval=1
    )
    yield "From an empty host to all tunnels, s", seconds
    yield from _size(on, "after the build", usage.until_quiet(on.agent))
    daemons = usage.of_daemons(on.agent)
    yield "Daemon memory per router, MiB", daemons.mib / count


def idle(on: full_host.Cloud, minutes: int) -> Figures:
    # The passes of the first minute still count the last pings.
    time.sleep(60)
    samples = [usage.of(on.agent)]
    started = time.monotonic()
    while (elapsed := time.monotonic() - started) < 60 * minutes:
        time.sleep(_SAMPLE_SECONDS)
        samples.append(usage.of(on.agent))
    steps = list(itertools.pairwise(samples))
    cpu = samples[-1].cpu - samples[0].cpu
    yield "Idle, CPU-s a minute", cpu * 60 / elapsed
    yield "Idle, CPU-s in the worst 10 s", max(b.cpu - a.cpu for a, b in steps)
    yield (
        "Idle, spans of 10 s in which a process ran, count",
        sum(b.child_faults > a.child_faults for a, b in steps),
    )
    yield from _size(on, "after idling", samples[-1])


def restart(on: full_host.Cloud, name: str) -> Figures:
    before = {sa.spi_in: sa.packets_in for sa in on.far.child_sas()}
    with _pinging(on) as counts:
        on.agent.kill()
        started = time.monotonic()
        on.agent.start()
        used = usage.until_quiet(on.agent, window=5, share=0.15)
        seconds = time.monotonic() - started - 5
    after = {sa.spi_in: sa.packets_in for sa in on.far.child_sas()}
    kept = [spi for spi in after if after[spi] > before.get(spi, after[spi])]
    if on.tell("active") != len(on.routers):
        raise errors.LabError("Not every connection is ACTIVE")
    yield f"A {name}, CPU-s", used.cpu
    yield f"A {name}, s", seconds
    yield f"A {name}, pings sent, count", counts[0]
    yield f"A {name}, pings lost, count", counts[1]
    yield f"A {name}, SAs that stayed and carried them, count", len(kept)
    yield from _size(on, f"after a {name}", used)


def change(on: full_host.Cloud) -> Figures:
    """Time the way from the message that enables a connection to a reply."""
    target = on.routers[0].peer(1)
    on.tell("disable 0")
    rig.seconds_until(lambda: not on.tenants.ping(target, 0.3), "silence")
    before = usage.until_quiet(on.agent, window=1, share=0.15)
    started = time.monotonic()
    on.tell("enable 0")
    rig.seconds_until(lambda: on.tenants.ping(target, 0.02), "traffic", 0)
    yield "A change, s", time.monotonic() - started
    after = usage.until_quiet(on.agent, window=1, share=0.15)
    yield "A change, agent CPU-s", after.cpu - before.cpu


def _size(on: full_host.Cloud, when: str, used: usage.Usage) -> Figures:
    yield f"Agent memory {when}, MiB", used.mib
    yield f"Agent threads {when}, count", used.threads


@contextlib.contextmanager
def _pinging(on: full_host.Cloud) -> Iterator[list[int]]:
    """Ping through every tunnel. The list gets the numbers sent and lost."""
    pinger = on.agent.node.spawn(
        *("ip", "netns", "exec", on.tenants.netns, "/usr/bin/python3", "-IS"),
        f"{venvs.SOURCE}/tools/lab/guest/ping_all.py",
        str(min(_PINGS_A_SECOND, 5 * len(on.routers))),
        *(each.peer(1) for each in on.routers),
    )
    counts: list[int] = []
    yield counts
    counts += map(int, pinger.communicate("\n")[0].split())
