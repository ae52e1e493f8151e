"""Each suite boots its clouds, and yields the figures of one VPNaaS."""

from collections.abc import Callable
from collections.abc import Iterator
from collections.abc import Sequence
import contextlib
import dataclasses
import time

from tools.benchmarks import cases
from tools.benchmarks import fleet
from tools.benchmarks import pairs as many_pairs
from tools.benchmarks import rig
from tools.benchmarks import server
from tools.benchmarks.fleet import Figures
from tools.lab import cloud
from tools.lab import lab
from tools.lab import options
from tools.lab import spec
from tools.lab import venvs
from tools.lab import waiting

_PROFILES: tuple[spec.Profile, ...] = ("l3", "ovn")
# A server judges no agent until both have passed since its start.
_TIMERS = {"agent_down_time": 10, "rpc_response_timeout": 10}
_FAILOVER: options.Options = {
    "DEFAULT": {"allow_automatic_vpnagent_failover": True, **_TIMERS}
}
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


def latency(plan: Plan) -> Figures:
    chosen = [cases.create, cases.change, cases.close]
    if plan.venv.is_ours:
        chosen += [cases.floor, cases.gap, cases.kill, cases.reason]
    for profile in _PROFILES:
        with _cloud(plan, profile) as on:
            yield from _each(rig.Rig(on, rig.far_end(on)), chosen, plan.runs)


def idle(plan: Plan) -> Figures:
    with _cloud(plan, "l3") as on:
        count = 3 if plan.quick else 30
        yield from fleet.added_to_idling(fleet.Fleet(on), count)


def cost(plan: Plan) -> Figures:
    with _cloud(plan, "l3") as on:
        routers = fleet.Fleet(on)
        yield from fleet.added_to_restart(routers, 2 if plan.quick else 10)
        is_large = plan.venv.is_ours and not plan.quick
        counts = (1000, 10000) if is_large else (1000,)
        yield from server.calls(routers.rigs[0], counts, plan.runs)


def moves(plan: Plan) -> Figures:
    chosen = [
        cases.wrapper,
        cases.move,
        cases.drain,
        cases.rebind,
        cases.crash,
    ]
    with _cloud(plan, "ovn", 2, _FAILOVER) as on:
        time.sleep(sum(_TIMERS.values()))
        yield from _each(rig.Rig(on, rig.far_end(on)), chosen, plan.runs)
    with _cloud(plan, "l3", 2) as on:
        redundant = rig.Rig(on, rig.far_end(on), ha=True)
        yield from _each(redundant, [cases.vrrp], plan.runs)


def pairs(plan: Plan) -> Figures:
    with _cloud(plan, "l3") as on:
        yield from many_pairs.load_and_poll(on, plan.runs)


def scale(plan: Plan) -> Figures:
    with _cloud(plan, "ovn", 1, _LARGE, stock_collector=False) as on:
        routers = fleet.Fleet(on)
        counts = (2, 20) if plan.quick else (10, 100)
        yield from fleet.connections(routers, counts, plan.runs)
        for count in (3, 10) if plan.quick else (25, 250):
            yield from fleet.routers(routers, count, plan.runs)


@contextlib.contextmanager
def _cloud(
    plan: Plan,
    profile: spec.Profile,
    chassis: int = 1,
    server_options: options.Options | None = None,
    stock_collector: bool = True,
) -> Iterator[cloud.Cloud]:
    waiting.say(f"  Booting the {profile} profile")
    description = spec.Spec(
        profile,
        chassis,
        server=plan.venv,
        agents=plan.venv,
        server_options=server_options or {},
        stock_collector=stock_collector,
    )
    with lab.Lab() as owner:
        yield cloud.Cloud(owner, description).boot()


def _each(on: rig.Rig, chosen: Sequence[cases.Case], runs: int) -> Figures:
    on.connect()
    for case in chosen:
        for _ in range(runs):
            on.settle()
            for name, seconds in case(on).items():
                yield f"{on.cloud.spec.profile.upper()}: {name}, s", seconds


BY_NAME: dict[str, Callable[[Plan], Figures]] = {
    suite.__name__: suite
    for suite in (latency, cost, idle, moves, pairs, scale)
}
COMPARED = ("latency", "cost", "idle")
