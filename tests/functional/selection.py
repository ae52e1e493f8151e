"""Which functional tests run.

Two cores cannot run them all in the time that a developer has, or that CI has.
`tools/test` leaves out those of _SLOW and _LONG. `tools/test --ci` leaves out
only those of _LONG, unless they are in _FOR_CI. A filter, or `--all`, runs
whatever it matches.
"""

import os
import re

# These boot a kernel or a cloud of their own, or start the openstack command.
_SLOW = (r"functional\.(kernel|api\.ovn|cli)\.",)
# These guard the promise, and take minutes.
_FOR_CI = (
    r"paths\.test_paths\.\w+\.test_briefly",
    r"paths\.test_(ending|ovn_faults)\.",
    r"paths\.test_l3_faults\.(HostFault|Arrival)",
    r"kernel\.test_paths\.StrongSwanTest\.test_briefly",
    r"kernel\.test_daemons\.Libreswan13Test\.test_ending",
    r"faults\.test_upgrade\.",
    r"faults\.test_soak\.Short",
)
_LONG = (
    # The packet-path tests build routers of their own.
    r"(functional|kernel)\.(test_)?paths\.",
    # User-mode Linux is slow to start processes, so it runs a sample.
    r"kernel\.test_daemons\.(?!Libreswan13|Vici12)\w+\.test_(?!against)",
    r"kernel\.test_daemons\.\w+\.test_(rekey|damaged|ending)",
    r"kernel\.test_daemons\.Stroke\w+\.test_against_libreswan",
    r"kernel\.test_reasons\.(?!Libreswan13Test\.test_mismatches_with_s)",
    r"kernel\.test_router\.",
    # These run on the L3 profile, where the same test takes half as long.
    r"api\.ovn\.test_both_plugins\.(Guards|Races|Basics\w+\.test_changes)",
    r"api\.ovn\.test_both_plugins\.CostTest\.test_statements",
    r"tunnels\.test_changes\.ChangeTest\.test_(?!admin)",
    r"tunnels\.test_changes\.ServiceTest",
    r"tunnels\.test_initiation\.",
    r"tunnels\.test_reasons\.OvnReasonTest",
    r"tunnels\.test_status\.StatusTest\.test_(?!new|killed)",
    r"tunnels\.test_subnets\.SubnetPairTest\.test_(?!all_pairs_on_ikev2)",
    # These need clouds of their own.
    r"faults\.",
    # These restart processes, or sit out timeouts.
    r"api\.ovn\..*\.test_(restarted|router_goes|damaged)",
    r"test_l3_behaviour\..*\.test_(agent_restart|poll|retries_after_silence)",
    r"test_l3_behaviour\..*\.test_crossed_call",
    r"api\.l3\..*\.test_address_that_went_stale",
    r"api\.l3\..*\.test_(upstreams_connections_are|number_of_subnet_pairs)",
    r"api\.l3\..*\.test_(several_providers_without|start_needs_every)",
    r"api\.ovn\..*\.test_drain_leaves",
    r"test_l3_agent\..*\.test_unprivileged",
    r"test_l3_routers\..*\.test_(stale_primary|tunnel_follows)",
    r"test_stroke\.StrokeTest",
    r"test_reasons\.L3ReasonTest\.test_silent",
    r"test_ovn_agent\.LifeTest\.test_(veth|kernel)",
    r"test_ovn_moves\.(FailoverTest|OperatorTest\.test_agent)",
    # Neutron is slow to make and remove their routers and networks.
    r"api\.ovn\..*\.test_(link_comes_with|service_without_a_gateway)",
    r"cli\..*\.test_agent_commands",
    r"test_l3_agent\..*\.test_router_without_a_vpn",
    # These differ little from a test that does run.
    r"cli\..*\.test_connection_with_peer_cidrs",
    r"migrations\..*\.test_(2024|2025|expand|sql_from|findings_on)",
    r"migrations\..*\.test_(long_list|command_before_the_first)",
)


def _all_but(*patterns):
    return f"^(?!.*({'|'.join(patterns)}))"


_QUICK = _all_but(*_SLOW, *_LONG)
_CI = "|".join([_all_but(*_LONG), *_FOR_CI])
PATTERN = os.environ.get("FUNCTIONAL_TESTS") or (
    _CI if os.environ.get("CI_TESTS") else _QUICK
)


def includes(test_id):
    return bool(re.search(PATTERN, test_id))
