"""The rules that compare a router before and after a change."""

import unittest

from neutron_vpnaas import exceptions
from neutron_vpnaas.db import hosting
from neutron_vpnaas.server.resources import _router_rules
from tests.contract.released import pinned


def stored(id_, peer_cidr="10.2.0.0/24", **columns):
    rows = next(iter(pinned.cases("rows").values()))
    first = rows["connections"][0]
    return hosting.StoredConnection(
        rows["service"],
        first["connection"] | {"id": id_, "key_rank": None} | columns,
        first["ikepolicy"],
        first["ipsecpolicy"],
        ["10.1.0.0/24"],
        [peer_cidr],
    )


def router(*connections):
    return {each.connection["id"]: each for each in connections}


class CheckRouterTest(unittest.TestCase):
    def test_new_feature_needs_every_host_of_the_router(self):
        before, after = (
            router(stored("a")),
            router(stored("a", route_mode="bgp")),
        )
        capable = frozenset({"route_mode=bgp"})
        _router_rules.check_router(before, after, [capable])
        with self.assertRaisesRegex(
            exceptions.VPNFeatureNotAvailable, "cannot run route_mode=bgp"
        ):
            _router_rules.check_router(before, after, [capable, frozenset()])

    def test_stored_faults_keep_no_row_from_being_edited(self):
        twin = stored("b")
        before = router(stored("a", route_mode="bgp"), twin)
        after = router(stored("a", route_mode="bgp", psk="new"), twin)
        _router_rules.check_router(before, after, [frozenset()])
        self.assertEqual(["a"], _router_rules.changed(before, after))

    def test_edit_may_not_make_a_duplicate(self):
        before = router(stored("a", "10.3.0.0/24"), stored("b"))
        after = router(stored("a", "10.2.0.1/24"), stored("b"))
        with self.assertRaises(exceptions.DuplicateIPsecSiteConnection):
            _router_rules.check_router(before, after, [])

    def test_connections_that_are_enabled_together_keep_their_order(self):
        before, after = (
            router(
                stored("a", key_rank=2, admin_state_up=is_up),
                stored("b", key_rank=1, admin_state_up=is_up),
                stored("c", key_rank=3),
            )
            for is_up in (False, True)
        )
        self.assertEqual(
            {"b": 4, "a": 5}, _router_rules.key_ranks(before, after)
        )
