"""What many routers, or many connections, cost one agent."""

from collections.abc import Iterator
import concurrent.futures
import contextlib
import re
import signal
import time

from tools.benchmarks import cases
from tools.benchmarks import neighbours
from tools.benchmarks import rig
from tools.benchmarks import usage
from tools.lab import cloud
from tools.lab import options
from tools.lab import venvs
from tools.lab import waiting

Figures = Iterator[tuple[str, float]]

_WITHOUT_VPN: options.Options = {"agent": {"extensions": ""}}
_ROUTER_DONE = re.compile(r"Finished a router update for (\S+),")
# It spans one poll and one resync.
IDLE_WINDOW = 60


class Fleet:
    def __init__(self, on: cloud.Cloud) -> None:
        self.cloud, self.far = on, rig.far_end(on)
        self.agent = on.chassis[0].agent
        self._northd = on.services.get("ovn-northd")
        self.rigs: list[rig.Rig] = []
        self._connected = 0

    def grow_to(self, count: int) -> None:
        def build(number: int) -> rig.Rig:
            if number % 25 == 0 or number == len(self.rigs):
                waiting.say(f"  Building router {number + 1} of {count}")
            return rig.Rig(self.cloud, self.far, number)

        # The first has a VM, which waits for its router to answer.
        self.rigs = self.rigs or [build(0)]
        with self._in_bulk() as pool:
            self.rigs += list(pool.map(build, range(len(self.rigs), count)))

    def connect_all(self) -> None:
        waiting.say(f"  Bringing up {len(self.rigs)} tunnels")
        with self._hurried():
            with self._in_bulk() as pool:
                list(pool.map(rig.Rig.connect, self.rigs[self._connected :]))
            self._connected = len(self.rigs)
            if self._northd:
                if len(self.cloud.chassis) == 1:
                    self._pin_neighbours()
                # It would take one of the cores from what is measured next.
                usage.until_quiet(self._northd, window=10)
                # The API's workers then have an event to handle for each port.
                usage.until_quiet(self.cloud.servers["api"], window=10)
            self.wait_for_tunnels(len(self.rigs))
            usage.until_quiet(self.agent)

    def wait_for_tunnels(self, count: int) -> None:
        def are_up() -> bool:
            active = self.cloud.api.list(
                rig.CONNECTIONS, status="ACTIVE", fields="id"
            )
            return len(active) == count <= len(self.far.child_sas())

        rig.seconds_until(are_up, f"{count} tunnels", interval=1)

    def restart_cpu(self, with_vpn: bool = True) -> float:
        """From the agent's start until it is idle."""
        self.agent.configure({} if with_vpn else _WITHOUT_VPN)
        self.agent.kill()
        since = len(self.agent.log())
        self.agent.start(wait=with_vpn)
        if self.cloud.spec.profile == "l3":
            # It waits for some seconds before it asks for routers.
            rig.seconds_until(
                lambda: self._routers_done(since) >= len(self.rigs),
                "Neutron's routers",
                interval=1,
            )
        return usage.until_quiet(self.agent, window=5).cpu

    def idle(self, settling: float = IDLE_WINDOW) -> tuple[float, bool]:
        """Give the CPU per minute, and whether any process was started."""
        # Upstream's poll takes as long as its interval, so it needs one to get
        # going.
        time.sleep(settling)
        before = usage.of(self.agent)
        time.sleep(IDLE_WINDOW)
        after = usage.of(self.agent)
        cpu = (after.cpu - before.cpu) * 60 / IDLE_WINDOW
        return cpu, after.child_faults > before.child_faults

    @contextlib.contextmanager
    def _in_bulk(self) -> Iterator[concurrent.futures.Executor]:
        """Pause ovn-northd, which recomputes all routers at each change."""
        if self._northd:
            self._northd.signal(signal.SIGSTOP)
        with concurrent.futures.ThreadPoolExecutor(3) as pool:
            yield pool
        if self._northd:
            self._northd.signal(signal.SIGCONT)

    def _pin_neighbours(self) -> None:
        rig.seconds_until(
            lambda: (
                neighbours.pin(self.agent.node, self.far) == len(self.rigs)
            ),
            "the VPNs' ports",
            interval=5,
        )

    @contextlib.contextmanager
    def _hurried(self) -> Iterator[None]:
        """Lend upstream our wrapper, which saves it half an hour of set-up."""
        venv, node = self.cloud.spec.agents, self.agent.node
        ours, its = (
            each.program(cases.WRAPPER) for each in (venvs.OURS, venv)
        )
        node.run("mount", "--bind", ours, its)
        yield
        node.run("umount", "--lazy", its)

    def _routers_done(self, since: int) -> int:
        return len(set(_ROUTER_DONE.findall(self.agent.log()[since:])))


def added_to_restart(fleet: Fleet, count: int) -> Figures:
    """What is added is the difference from an agent without the extension."""
    fleet.grow_to(count)
    plain = fleet.restart_cpu(with_vpn=False)
    fleet.restart_cpu()
    fleet.connect_all()
    cpu = fleet.restart_cpu()
    yield f"Agent restart, {count} routers, in all, CPU-s", cpu
    yield f"Agent restart, {count} routers, added CPU-s", cpu - plain


def added_to_idling(fleet: Fleet, count: int) -> Figures:
    fleet.grow_to(count)
    # Each is restarted, as making routers leaves Neutron threads that poll.
    fleet.restart_cpu(with_vpn=False)
    plain, _ = fleet.idle(settling=10)
    fleet.restart_cpu()
    fleet.connect_all()
    cpu, starts_processes = fleet.idle()
    yield "Idle agent starts processes (1 is yes)", starts_processes
    memory = usage.of_daemons(fleet.agent).mib
    yield "Daemon memory per router, MiB", memory / count
    yield f"Idle agent, {count} routers, in all, CPU-s a minute", cpu
    yield f"Idle agent, {count} routers, added CPU-s a minute", cpu - plain


def background(fleet: Fleet, count: int, runs: int) -> Figures:
    """Each run is a minute in which the tunnels are up and carry nothing."""

    def cpu() -> tuple[float, float]:
        servers = fleet.cloud.servers.values()
        return usage.of(fleet.agent).cpu, sum(usage.of(s).cpu for s in servers)

    fleet.grow_to(count)
    fleet.connect_all()
    profile, before = fleet.cloud.spec.profile.upper(), cpu()
    time.sleep(runs * IDLE_WINDOW)
    # Timers fire in some minutes only, so a median would leave their work out.
    for who, old, new in zip(("agent", "servers"), before, cpu(), strict=True):
        name = f"{profile}: idle {who}, {count} routers, CPU-s a minute"
        yield name, (new - old) * 60 / (runs * IDLE_WINDOW)


def routers(fleet: Fleet, count: int, runs: int) -> Figures:
    fleet.grow_to(count)
    fleet.connect_all()
    yield from _of_agent(fleet, f"{count} routers", runs)
    daemons = usage.of_daemons(fleet.agent)
    yield (
        f"{count} routers: daemon memory per router, MiB",
        daemons.mib / count,
    )
    yield f"{count} routers: idle, CPU-s a minute", fleet.idle(10)[0]
    yield f"{count} routers: restart, CPU-s", fleet.restart_cpu()
    # All routers have had work at once, which fills the pools.
    threads = usage.of(fleet.agent).threads
    yield f"{count} routers: agent threads after the restart", threads


def connections(fleet: Fleet, counts: tuple[int, ...], runs: int) -> Figures:
    """Add connections to the only router, measure, and remove them."""
    fleet.grow_to(1)
    fleet.connect_all()
    (only,), added = fleet.rigs, list[str]()
    for count in counts:
        for number in range(len(added) + 1, count):
            # ESP in user space needs an address in each subnet.
            address = f"10.9.{number}.1/32"
            fleet.far.node.run("ip", "address", "add", address, "dev", "lo")
            added.append(only.add_connection(f"10.9.{number}.0/24"))
        fleet.wait_for_tunnels(count)
        yield from _of_agent(fleet, f"{count} connections", runs)
    for connection_id in added:
        only.api.delete(rig.CONNECTIONS, connection_id)


def _of_agent(fleet: Fleet, size: str, runs: int) -> Figures:
    before = usage.until_quiet(fleet.agent)
    yield f"{size}: agent threads", before.threads
    yield f"{size}: agent memory, MiB", before.mib
    # Run by run, so that the median leaves out the polls of the other routers.
    for _ in range(runs):
        yield f"{size}: a change, s", cases.toggle_connection(fleet.rigs[0])
        after = usage.until_quiet(fleet.agent, window=1)
        yield f"{size}: a change, agent CPU-s", (after.cpu - before.cpu) / 2
        before = after
