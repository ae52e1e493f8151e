"""Measure this checkout beside upstream's neutron-vpnaas 29.0.0.

suites:
  latency     create, change and close, beside upstream; with the floor
  cost        an agent's restart, beside upstream
  calls       the server's calls and a list, beside upstream
  resync      the server's calls with 1,000 routers on one host
  hosts       1,000 simulated agents with 10 routers each, and their start
  idle        an idle agent and its daemons, beside upstream
  background  the CPU of an idle agent and of the servers, with notifications
  moves       a move, a drain, and unbinding and binding
  failover    a node with one router crashes, or is cut off
  evacuation  a node with 50 routers crashes
  management  a node loses its management network for 100 s
  vrrp        an HA router's primary dies, and a VRRP split heals
  pairs       loading a connection of 1,020 subnet pairs, and a pass over it
  routed      two tunnels with BGP, on a network node with kernel ESP
  throughput  a tunnel with kernel ESP, beside one configured by hand
  scale       250 routers on an agent, and 100 connections on a router
  thousand    1,000 routers on an agent, with stand-ins for Neutron and OVN

Upstream has no option for ESP in user space. So on its hosts the lab turns
kernel-libipsec on and six plugins that change the network off, and a shell
loop adds the addresses and the mark that this needs. While it sets tunnels up,
and only then, upstream uses this project's quicker netns wrapper.

To fit on two cores, the scale suite runs two API workers, has them collect
garbage rarely, and pauses ovn-northd while it builds routers. It also pins ARP
entries: OVN floods a request through every router on the external network,
and with 250 of them Open vSwitch drops it at its limit of 4,096 resubmits.
"""

import argparse
import collections
import json
import os
import pathlib
import statistics

from tools.benchmarks import suites
from tools.commands import exits
from tools.lab import released
from tools.lab import upstream
from tools.lab import venvs
from tools.lab import waiting

# Each run's value, by figure and by whose it is.
Results = dict[str, dict[str, list[float]]]

_WIDTH = 58


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="tools/bench",
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("suite", nargs="*", help="default: the first four")
    parser.add_argument(
        "--quick", action="store_true", help="one run, and few routers"
    )
    parser.add_argument(
        "--ours-only", action="store_true", help="leave upstream out"
    )
    parser.add_argument(
        "--against",
        metavar="COMMIT",
        help="run each suite on this commit too, in place of upstream",
    )
    parser.add_argument(
        "--profile",
        choices=suites.PROFILES,
        help="of a suite that boots both profiles, run only this one",
    )
    parser.add_argument("--runs", type=int, help="of each case (default: 3)")
    parser.add_argument(
        "--json", type=pathlib.Path, help="write every run's values here"
    )
    return parser


def table(results: Results, other: str = "upstream") -> str:
    titles = f"{'ours':>9}{other[:9]:>10}{'ratio':>8}{'our worst':>11}"
    lines = [f"{'Medians':<{_WIDTH}}{titles}"]
    for name, runs in results.items():
        medians = {whose: statistics.median(v) for whose, v in runs.items()}
        ours, theirs = medians.get("ours"), medians.get(other)
        cells = [
            "" if value is None else f"{value:.2f}" for value in (ours, theirs)
        ]
        # A difference of two measurements can come out at zero or below.
        ratio = f"{theirs / ours:.2f}" if theirs and ours and ours > 0 else ""
        worst = f"{max(runs['ours']):.2f}" if "ours" in runs else ""
        lines.append(
            f"{name:<{_WIDTH}}{cells[0]:>9}{cells[1]:>10}{ratio:>8}{worst:>11}"
        )
    return "\n".join(line.rstrip() for line in lines)


def main() -> None:
    parser = _parser()
    asked = parser.parse_args()
    if unknown := set(asked.suite) - suites.BY_NAME.keys():
        parser.error(f"no such suite: {', '.join(sorted(unknown))}")
    if asked.runs is not None and asked.runs < 1:
        parser.error("--runs must be 1 or more")
    if asked.json and not asked.json.parent.is_dir():
        parser.error(f"there is no folder {asked.json.parent}")
    if asked.against and {"routed", "throughput"}.intersection(asked.suite):
        parser.error("the routed and throughput suites run the checkout alone")
    runs = asked.runs or (1 if asked.quick else 3)
    results: Results = collections.defaultdict(dict)
    profiles = (asked.profile,) if asked.profile else suites.PROFILES
    other = asked.against or "upstream"
    loads = []
    for name in asked.suite or suites.COMPARED:
        subjects = {"ours": venvs.OURS}
        if asked.against:
            subjects[other] = released.at(asked.against)
        elif name in suites.COMPARED and not asked.ours_only:
            subjects[other] = upstream.venv()
        for whose, venv in subjects.items():
            waiting.say(f"== {name}, {whose}")
            plan = suites.Plan(venv, runs, asked.quick, profiles)
            for figure, value in suites.BY_NAME[name](plan):
                waiting.say(f"  {figure}: {value:.2f}")
                results[figure].setdefault(whose, []).append(float(value))
                loads.append(os.getloadavg()[0])
                if asked.json:
                    machine = {"cores": os.cpu_count(), "loads": loads}
                    saved = machine | {"figures": results}
                    asked.json.write_text(json.dumps(saved, indent=1))
    print(f"\n{table(results, other)}")
    print(
        f"Runs of each case: {runs}. Cores: {os.cpu_count()}. Load: median "
        f"{statistics.median(loads):.1f}, highest {max(loads):.1f}."
    )


if __name__ == "__main__":
    with exits.without_traceback():
        main()
