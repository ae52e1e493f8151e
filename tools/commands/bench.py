"""Measure how fast tunnels follow the API, moves and failures.

Each profile gets a lab with two chassis. Only the timers that notice a dead
agent differ from their defaults.
"""

import argparse
import collections
import json
import os
import pathlib
import statistics

from tools.benchmarks import cases
from tools.benchmarks import rig
from tools.commands import exits
from tools.lab import cloud
from tools.lab import lab
from tools.lab import spec
from tools.lab import waiting

_FAILOVER = {
    "DEFAULT": {
        "agent_down_time": 10,
        "allow_automatic_vpnagent_failover": True,
        # A server judges no agent until this has passed since its start.
        "rpc_response_timeout": 10,
    }
}


def _parser() -> argparse.ArgumentParser:
    names = {c.__name__ for each in cases.BY_PROFILE.values() for c in each}
    parser = argparse.ArgumentParser(prog="tools/bench", description=__doc__)
    parser.add_argument("--profile", choices=("ovn", "l3"), help="only this")
    parser.add_argument(
        "--case", action="append", choices=sorted(names), help="only these"
    )
    parser.add_argument("--runs", type=int, default=5, help="of each case")
    parser.add_argument(
        "--json", type=pathlib.Path, help="write all runs here"
    )
    return parser


def _measure(
    profile: spec.Profile, chosen: list[cases.Case], runs: int
) -> dict[str, list[float]]:
    figures = collections.defaultdict(list)
    waiting.say(f"Booting the {profile} profile")
    options = _FAILOVER if profile == "ovn" else {}
    with lab.Lab() as owner:
        on = cloud.Cloud(owner, spec.Spec(profile, server_options=options))
        bench = rig.Rig(on.boot(), **{"ha": True} if profile == "l3" else {})
        bench.connect()
        for case in chosen:
            for _ in range(runs):
                bench.settle()
                for name, seconds in case(bench).items():
                    waiting.say(f"  {name}: {seconds:.2f} s")
                    figures[f"{profile}: {name}"].append(seconds)
    return figures


def main() -> None:
    asked = _parser().parse_args()
    figures: dict[str, list[float]] = {}
    for profile in [asked.profile] if asked.profile else cases.BY_PROFILE:
        chosen = [
            case
            for case in cases.BY_PROFILE[profile]
            if not asked.case or case.__name__ in asked.case
        ]
        if chosen:
            figures |= _measure(profile, chosen, asked.runs)  # type: ignore[arg-type]
    load = os.getloadavg()[1]
    print(f"\n{'Seconds':<48}{'median':>8}{'worst':>8}")
    for name, runs in figures.items():
        print(f"{name:<48}{statistics.median(runs):>8.2f}{max(runs):>8.2f}")
    print(
        f"{asked.runs} runs each, on {os.cpu_count()} cores at load {load:.1f}"
    )
    if asked.json:
        asked.json.write_text(json.dumps({"load": load, "seconds": figures}))


if __name__ == "__main__":
    with exits.without_traceback():
        main()
