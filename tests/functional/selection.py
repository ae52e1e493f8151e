"""Which functional tests run.

Two cores cannot run them all in the time that CI has. Those named here run
with `tools/test --all`, or when a filter matches them.
"""

import os
import re

_LONG = (
    # User-mode Linux is slow to start processes, so it runs a sample.
    r"kernel\.test_daemons\.(Vici13|Stroke12|Libreswan12)Test\.test_(?!against)",
    r"kernel\.test_daemons\.Stroke13Test\.test_(?!against|operators)",
    r"kernel\.test_router\.LibreswanTest",
    # These run on the L3 profile, where the same test takes half as long.
    r"tunnels\.test_changes\.ChangeTest\.test_(key|name|peer)",
    r"tunnels\.test_initiation\.",
    r"tunnels\.test_status\.StatusTest\.test_(?!new|killed|agent_restart)",
    r"tunnels\.test_subnets\.SubnetPairTest\.test_(far_end|two)",
    # These run on OVN, whose agent restarts much sooner.
    r"test_l3_behaviour\.StatusTest\.test_(agent_restart|poll)",
    # These need clouds of their own.
    r"faults\.(?!test_soak\.Short)",
    # These sit out several timeouts.
    r"test_ovn_moves\.FailoverTest\.test_(outages|agent)",
)
PATTERN = os.environ.get("FUNCTIONAL_TESTS") or f"^(?!.*({'|'.join(_LONG)}))"


def includes(test_id):
    return bool(re.search(PATTERN, test_id))
