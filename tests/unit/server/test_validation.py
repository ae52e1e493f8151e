import contextlib
import ipaddress
import itertools
import unittest

import hypothesis
from hypothesis import strategies as st
from neutron_lib import exceptions

from neutron_vpnaas.server.resources import validation
from tests.unit.agent.fakes import seeded

SUBNETS = {"a": "10.1.0.0/24", "b": "10.2.0.0/24", "c": "fd00:1::/64"}
ROUTER = validation.RouterSubnets("router", SUBNETS)
PEERS = ["10.1.0.5/24", "10.9.0.0/24", "0.0.0.0/0", "FD00:2::/64", "junk"]


class SelectorTest(unittest.TestCase):
    @seeded
    @hypothesis.given(
        st.lists(st.sampled_from([*SUBNETS, "gone"]), max_size=3),
        st.lists(st.sampled_from(PEERS), max_size=3),
    )
    def test_groups_pass_exactly_when_a_tunnel_can_join_them(
        self, local, peer
    ):
        cidrs = [SUBNETS.get(name, "junk") for name in local] + peer
        can_join = (
            local
            and peer
            and "junk" not in cidrs
            and len({":" in cidr for cidr in cidrs}) == 1
            and not ("a" in local and "10.1.0.5/24" in peer)
        )
        groups = (
            validation.Group("local", "subnet", local),
            validation.Group("peer", "cidr", peer),
        )
        if not can_join:
            with self.assertRaises(exceptions.BadRequest):
                validation.selectors_of_groups(ROUTER, *groups)
            return
        selectors = validation.selectors_of_groups(ROUTER, *groups)
        self.assertEqual(
            {ipaddress.ip_interface(cidr).network for cidr in cidrs},
            selectors.local | selectors.peer,
        )

    def test_only_the_two_pure_styles_pass(self):
        passing = []
        for request in itertools.product(
            (True, False), ([], ["cidr"]), (None, "local"), (None, "peer")
        ):
            with contextlib.suppress(exceptions.BadRequest):
                validation.check_style(*request)
                passing.append(request)
        self.assertEqual(
            [(True, ["cidr"], None, None), (False, [], "local", "peer")],
            passing,
        )
