"""Each suite boots its clouds, and yields the figures of one VPNaaS."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import dataclasses

from tools.benchmarks import cases
from tools.benchmarks import failover as faults
from tools.benchmarks import fleet
from tools.benchmarks import full_host as many_routers
from tools.benchmarks import hosts as many_hosts
from tools.benchmarks import pairs as many_pairs
from tools.benchmarks import rig
from tools.benchmarks import routed as route_based
from tools.benchmarks import server
from tools.benchmarks import throughput as kernel_esp
from tools.benchmarks.fleet import Figures
from tools.lab import cloud
from tools.lab import full_host
from tools.lab import lab
from tools.lab import network_node
from tools.lab import options
from tools.lab import spec
from tools.lab import venvs
from tools.lab import waiting

PROFILES: tuple[spec.Profile, ...] = ("l3", "ovn")
_FAILOVER: options.Options = {
    "DEFAULT": {"allow_automatic_vpnagent_failover": True}
}
# A server judges no agent until both have passed since its start.
_TIMERS = {"agent_down_time": 10, "rpc_response_timeout": 10}
# With it, a host that has lost its SA soon fights for the tunnel again.
_QUICK_DPD = {"interval": 5, "timeout": 15}
_LARGE: options.Options = {
    # No heartbeat gets through while a fleet is built with ovn-northd paused.
    "DEFAULT": {"api_workers": 2, "agent_down_time": 3600},
    "quotas": {"quota_router_route": -1},
    "vpnaas": {"max_routers_per_external_network": 0},
}


@dataclasses.dataclass(frozen=True)
class Plan:
    venv: venvs.Venv
    runs: int
    quick: bool
    profiles: Sequence[spec.Profile] = PROFILES


def latency(plan: Plan) -> Figures:
    chosen = [cases.create, cases.change, cases.close]
    if plan.venv.is_ours:
        chosen += [cases.floor, cases.gap, cases.kill, cases.reason]
    for profile in plan.profiles:
        with _cloud(plan, profile) as on:
            yield from _each(rig.Rig(on, rig.far_end(on)), chosen, plan.runs)


def idle(plan: Plan) -> Figures:
    with _cloud(plan, "l3") as on:
        count = 3 if plan.quick else 30
        yield from fleet.added_to_idling(fleet.Fleet(on), count)


def background(plan: Plan) -> Figures:
    for profile in plan.profiles:
        with _cloud(plan, profile, notifications=True) as on:
            count = 3 if plan.quick else 10
            yield from fleet.background(fleet.Fleet(on), count, plan.runs)


def cost(plan: Plan) -> Figures:
    with _cloud(plan, "l3") as on:
        routers = fleet.Fleet(on)
        yield from fleet.added_to_restart(routers, 2 if plan.quick else 10)


def calls(plan: Plan) -> Figures:
    with _cloud(plan, "l3") as on:
        site = rig.Rig(on, rig.far_end(on))
        site.connect()
        is_large = plan.venv.is_ours and not plan.quick
        counts = (1000, 10000) if is_large else (1000,)
        yield from server.calls(site, counts, plan.runs)


def resync(plan: Plan) -> Figures:
    for profile in plan.profiles:
        with _cloud(plan, profile) as on:
            site = rig.Rig(on, rig.far_end(on))
            site.connect()
            site.seconds_until_status("ACTIVE")
            yield from server.resync(site, 1000, plan.runs)


def hosts(plan: Plan) -> Figures:
    count, window = (50, 5) if plan.quick else (1000, 30)
    for profile in plan.profiles:
        with _cloud(plan, profile, 1, many_hosts.SERVER_OPTIONS) as on:
            site = rig.Rig(on, rig.far_end(on))
            site.connect()
            site.seconds_until_status("ACTIVE")
            yield from many_hosts.measure(site, count, 10, plan.runs, window)


def moves(plan: Plan) -> Figures:
    chosen = [cases.wrapper, cases.move, cases.drain, cases.rebind]
    with _cloud(plan, "ovn", 2) as on:
        yield from _each(rig.Rig(on, rig.far_end(on)), chosen, plan.runs)


def failover(plan: Plan) -> Figures:
    chosen = [
        faults.drain_responder,
        faults.crash,
        faults.crash_responder,
        faults.cut_off,
    ]
    with _cloud(plan, "ovn", 3, _FAILOVER) as on:
        yield from _each(rig.Rig(on, rig.far_end(on)), chosen, plan.runs)


def evacuation(plan: Plan) -> Figures:
    with _cloud(plan, "ovn", 3, options.merge(_LARGE, _FAILOVER)) as on:
        routers = fleet.Fleet(on)
        routers.grow_to(5 if plan.quick else 50)
        routers.connect_all()
        for _ in range(plan.runs):
            for name, seconds in faults.crash_many(routers.rigs).items():
                yield f"OVN: {name}, s", seconds


def management(plan: Plan) -> Figures:
    impatient = options.merge(_FAILOVER, {"DEFAULT": _TIMERS})
    with _cloud(plan, "ovn", 3, impatient) as on:
        site = rig.Rig(on, rig.far_end(on), dpd=_QUICK_DPD)
        yield from _each(site, [faults.management_cut], plan.runs)


def vrrp(plan: Plan) -> Figures:
    default_timer = {"DEFAULT": {"ha_vrrp_advert_int": 2}}
    with _cloud(plan, "l3", 2, agent_options=default_timer) as on:
        redundant = rig.Rig(on, rig.far_end(on), ha=True)
        chosen = [faults.vrrp_split, faults.primary_dies]
        yield from _each(redundant, chosen, plan.runs)


def pairs(plan: Plan) -> Figures:
    with _cloud(plan, "l3") as on:
        yield from many_pairs.load_and_poll(on, plan.runs)


def routed(plan: Plan) -> Figures:
    waiting.say("  Booting the ovn profile, with a network node")
    with lab.Lab() as owner, waiting.for_slow_host(3):
        on = network_node.Cloud(owner, network_node.Spec("ovn", chassis=1))
        yield from route_based.measure(on.boot(), plan.runs)


def throughput(plan: Plan) -> Figures:
    return kernel_esp.measure(plan.profiles, plan.runs)


def scale(plan: Plan) -> Figures:
    with _cloud(plan, "ovn", 1, _LARGE, stock_collector=False) as on:
        routers = fleet.Fleet(on)
        counts = (2, 20) if plan.quick else (10, 100)
        yield from fleet.connections(routers, counts, plan.runs)
        for count in (3, 10) if plan.quick else (25, 250):
            yield from fleet.routers(routers, count, plan.runs)


def thousand(plan: Plan) -> Figures:
    count, minutes = (100, 1) if plan.quick else (1000, 10)
    size = full_host.Spec(server=plan.venv, agents=plan.venv, routers=count)
    with lab.Lab() as owner:
        on = full_host.Cloud(owner, size).boot()
        yield from many_routers.measure(on, plan.runs, minutes)


@contextlib.contextmanager
def _cloud(
    plan: Plan,
    profile: spec.Profile,
    chassis: int = 1,
    server_options: options.Options | None = None,
    stock_collector: bool = True,
    agent_options: options.Options | None = None,
    notifications: bool = False,
) -> Iterator[cloud.Cloud]:
    waiting.say(f"  Booting the {profile} profile")
    description = spec.Spec(
        profile,
        chassis,
        server=plan.venv,
        agents=plan.venv,
        server_options=server_options or {},
        agent_options=agent_options or {},
        stock_collector=stock_collector,
        notifications=notifications,
    )
    with lab.Lab() as owner:
        yield cloud.Cloud(owner, description).boot()


def _each(on: rig.Rig, chosen: Sequence[cases.Case], runs: int) -> Figures:
    on.connect()
    for case in chosen:
        for _ in range(runs):
            on.settle()
            for name, value in case(on).items():
                unit = "" if name.endswith(("%", "count")) else ", s"
                yield f"{on.cloud.spec.profile.upper()}: {name}{unit}", value


BY_NAME: dict[str, Callable[[Plan], Figures]] = {
    suite.__name__: suite
    for suite in (
        *(latency, cost, calls, idle, background, moves, pairs, routed, scale),
        *(failover, evacuation, management, vrrp, resync, hosts, thousand),
        throughput,
    )
}
COMPARED = ("latency", "cost", "calls", "idle")
