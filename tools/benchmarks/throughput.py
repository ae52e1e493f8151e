"""The agent's tunnel with kernel ESP, beside one that is configured by hand.

Both run in one guest, see tests/functional/kernel/throughput.
"""

from collections.abc import Mapping
from collections.abc import Sequence
import functools
import json

from tools.benchmarks.fleet import Figures
from tools.lab import kernel
from tools.lab import lab
from tools.lab import neutron
from tools.lab import roots
from tools.lab import spec
from tools.lab import venvs
from tools.lab import waiting

_PROGRAM = ("python", "-Wignore", "-m", "tests.functional.kernel.throughput")
_ROUNDS_PER_RUN = 5
_BASELINES = {"bare": "a bare tunnel", "router": "one in a router"}

# The packets and the seconds of each round, by the name of the path.
_Rounds = Mapping[str, Sequence[tuple[float, float]]]


def measure(profiles: Sequence[spec.Profile], runs: int) -> Figures:
    """Each profile has a guest, and each guest a core."""
    waiting.say("  Booting user-mode Linux")
    with lab.Lab() as owner:
        jobs = (functools.partial(_run, owner, p, runs) for p in profiles)
        results = waiting.together(*jobs)
    for profile, cases in zip(profiles, results, strict=True):
        for case, loads in cases.items():
            for load, found in loads.items():
                name = f"{profile.upper()}, {case}, {load}"
                yield from _figures(name, found)


def _run(
    owner: lab.Lab, profile: spec.Profile, runs: int
) -> Mapping[str, Mapping[str, _Rounds]]:
    node = owner.add_node(profile, venvs.OURS, roots.full())
    neutron.install_files(node, venvs.OURS)
    kernel.add_xfrm_interfaces(node)
    rounds = str(_ROUNDS_PER_RUN * runs)
    kernel.run(node, "env", "-C", venvs.SOURCE, *_PROGRAM, profile, rounds)
    return dict(json.loads((node.folder / "results.json").read_text()))


def _figures(name: str, found: _Rounds) -> Figures:
    """Compare each round only with the other paths' rounds beside it."""
    costs = {
        path: [1e6 * seconds / packets for packets, seconds in rounds]
        for path, rounds in found.items()
    }
    for cost in costs["bare"]:
        yield f"{name}: bare, µs a packet", cost
    for path in sorted(costs.keys() & _BASELINES):
        for ours, theirs in zip(costs["ours"], costs[path], strict=True):
            yield (
                f"{name}: % below {_BASELINES[path]}",
                100 - 100 * theirs / ours,
            )
