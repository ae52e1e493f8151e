"""Which functional tests run.

Two cores cannot run them all in the time that CI has. Those named here run
with `tools/test --all`, or when a filter matches them.
"""

import os
import re

_LONG = (
    # User-mode Linux is slow to start processes, so it runs a sample.
    r"kernel\.test_daemons\.(?!Libreswan13|Vici12)\w+\.test_(?!against)",
    r"kernel\.test_daemons\.\w+\.test_(rekey|damaged)",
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
    r"faults\.(?!test_soak\.Short)",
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
PATTERN = os.environ.get("FUNCTIONAL_TESTS") or f"^(?!.*({'|'.join(_LONG)}))"


def includes(test_id):
    return bool(re.search(PATTERN, test_id))
