"""Send each load through the agent's tunnel and through bare ones, in turns.

The arguments are the profile and the number of rounds.
"""

import contextlib
import itertools
import logging
import sys

from tests.functional.kernel import guest
from tests.functional.kernel.throughput import gateways
from tests.functional.kernel.throughput import load
from tests.functional.kernel.throughput import paths

LOG = logging.getLogger(__name__)

_SUBNETS = {
    "1 pair": (paths.LOCAL_CIDRS[-1:], paths.PEER_CIDRS[-1:]),
    "1,020 pairs": (paths.LOCAL_CIDRS, paths.PEER_CIDRS),
}
_LOADS = {"TCP": load.tcp, "UDP": load.udp}
_DIRECTIONS = {"out": 1, "in": -1}


def _compare(compared, kind, direction, rounds):
    before = {name: path.packets_in_sas() for name, path in compared.items()}
    with contextlib.ExitStack() as stack:
        bursts = {
            name: stack.enter_context(kind(*path.ends[::direction]))
            for name, path in compared.items()
        }
        found = load.in_turns(bursts, rounds)
    for name, path in compared.items():
        arrived = sum(packets for packets, _ in found[name])
        counted = path.packets_in_sas() - before[name]
        assert 0 < arrived <= counted, (name, arrived, counted)
    return found


def _measure(gateway, ours, case, rounds):
    with contextlib.ExitStack() as stack:
        bare = stack.enter_context(paths.by_hand("bare", *case))
        compared = {"ours": ours, "bare": bare}
        if rules := gateway.neutrons_rules:
            compared["router"] = stack.enter_context(
                paths.by_hand("router", *case, rules)
            )
        LOG.info("The bare tunnels are up")
        return {
            f"{kind} {way}": _compare(compared, _LOADS[kind], step, rounds)
            for kind in _LOADS
            for way, step in _DIRECTIONS.items()
        }


def main(profile, rounds):
    guest.log_to_output()
    load.prefer_the_kernel()
    gateway = {"ovn": gateways.Ovn, "l3": gateways.L3}[profile]()
    gateway.setUp()
    ours, results = gateways.path_through(gateway), {}
    for is_routed, size in itertools.product((True, False), _SUBNETS):
        name = f"routed, {size}" if is_routed else size
        case = *_SUBNETS[size], is_routed
        with gateways.tunnel(gateway, ours, *case):
            LOG.info("%s: the agent's tunnel is up", name)
            results[name] = _measure(gateway, ours, case, int(rounds))
            LOG.info("%s: measured", name)
            guest.save(results)
    gateway.doCleanups()


main(*sys.argv[1:])
