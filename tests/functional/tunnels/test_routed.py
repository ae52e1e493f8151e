"""Route-based connections with BGP, from the API down to the packets.

These clouds have ESP in user space, and so one tunnel. kernel/test_routed.py
and deployments/test_network_node.py have two.
"""

import json

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import routed
from tools.lab import vrrp
from tools.lab import waiting

_OTHER_CIDR = "10.7.0.0/24"


class _Life(routed.Routed):
    """The checks share a test, so that they share one tunnel."""

    def test_bgp_connection_from_first_to_last(self):
        self.far = far = self.routed_far_end(
            self.a, "10.8.0.0/24", _OTHER_CIDR
        )
        self.source, self.gateway = self.a.hosts[0], far.gateway
        self.ours = self.connect_routed(self.a, far)
        # The far end has no settings yet.
        self.wait_for_reason("IKE_PROPOSAL_MISMATCH", self.ours)
        with self.cloud.capture(f"net {routed.PEER_CIDR}") as outside:
            self.check_peer_config()
            self.check_routes_and_diagnostics()
            self.check_edits_and_restart()
            self.check_reset()
            self.check_move()
        self.assertEqual([], outside.packets())
        self.check_removal()

    def assert_works(self):
        self.assert_routes_traffic(self.ours, self.source, self.far)

    def check_peer_config(self):
        files = self.act("GET", self.ours, "peer_config")
        self.gateway.load_files(files["swanctl"])
        waiting.wait_until(lambda: self.gateway.child_sas(1), "the SA")
        self.assert_stops(self.source, self.far.hosts[0])
        self.assertNotEqual("ACTIVE", self.status(self.ours))
        self.gateway.load_bird(files["bird"])
        self.assert_works()
        shown = self.wait_for_tunnels(self.ours, "ACTIVE")
        self.assertIsNone(shown["status_reason"])
        self.assertEqual({1: {self.a.cidrs[0]}}, self.gateway.learned())

    def check_routes_and_diagnostics(self):
        (tunnel,) = self.gateway.plan.tunnels
        routes = self.act("GET", self.ours, "routes")
        (session,) = routes.pop("sessions")
        self.assertEqual(
            ("established", tunnel.address, tunnel.inside, 1),
            (
                *(session["state"].lower(), session["peer_address"]),
                *(
                    session["peer_inside_address"],
                    session["prefixes_received"],
                ),
            ),
        )
        learned = {
            "cidr": routed.PEER_CIDR,
            "tunnel": 1,
            "next_hop": tunnel.inside,
            "as_path": [self.gateway.plan.bgp.asn],
            "med": 100,
            "in_use": True,
        }
        announced = {"cidr": self.a.cidrs[0], "tunnel": 1}
        self.assertEqual(
            {"learned": [learned], "announced": [announced]}, routes
        )
        found = self.act("GET", self.ours, "diagnostics")
        for each in (found, *found["tunnels"]):
            self.assertEqual(tunnel.address, each["peer_address"])
            self.assertGreater(each["bytes_out"], 2000)
        self.assertEqual(1, len(found["tunnels"]))
        self.assertNotIn(tunnel.key, json.dumps(found))

    def check_edits_and_restart(self):
        a, far = self.a, self.far
        # This end now announces one subnet that the peer group does not have.
        self.gateway.load_bird(self.gateway.bird_conf())
        waiting.wait_until(
            lambda: self.learned(self.ours) == {far.cidrs[0]: 1}, "its subnet"
        )
        self.assert_works()
        spis = self.spis(a)
        with self.source.pinging(far.hosts[0].address) as stream:
            self.update(
                self.ours,
                local_ep_group_id=self.local_group(a, 2),
                peer_ep_group_id=self.group(
                    "cidr", [routed.PEER_CIDR, _OTHER_CIDR]
                ),
                bgp={"max_prefixes": 50},
            )
            self.assert_routes_traffic(self.ours, a.hosts[1], far, host=1)
            self.restart_agent(self.chassis(a), {})
            self.update(self.ours, local_ep_group_id=self.local_group(a, 1))
            waiting.wait_until(
                lambda: self.gateway.learned() == {1: {a.cidrs[0]}},
                "the withdrawal of the second subnet",
            )
            self.assert_stops(far.hosts[0], a.hosts[1])
        self.assert_lossless(stream)
        self.assertEqual(spis, self.spis(a))

    def check_reset(self):
        spis = self.spis(self.a)
        self.act("PUT", self.ours, "reset")
        waiting.wait_until(lambda: self.spis(self.a) - spis, "a new SA")
        self.assert_works()
        self.assertTrue(spis.isdisjoint(self.spis(self.a)))

    def check_move(self):
        """Only the OVN profile has one."""

    def check_removal(self):
        chassis = self.chassis(self.a)
        self.assertEqual(1, len(chassis.node.pids("bird")))
        self.api.delete(case.CONNECTIONS, self.ours)
        self.assert_no_bird(chassis)


@selection.long("On OVN, CI has BGP in a failover and on a network node.")
class OvnTest(_Life, case.TunnelTestCase):
    def check_move(self):
        first = self.chassis(self.a)
        with self.source.pinging(self.far.hosts[0].address):
            # The way back leaves the shared sites where they were.
            for target in (self.other_than(first), first):
                self.move(self.a, target)
                self.assert_no_bird(self.other_than(target))
                self.assert_works()
        self.assertIn(self.far.cidrs[0], self.learned(self.ours))


class L3Test(_Life, case.L3TestCase):
    def check_removal(self):
        super().check_removal()
        self.wait_until_clean(self.chassis(self.a), self.a.router_id)

    @selection.long("CI has a failover with BGP on OVN.")
    def test_bgp_follows_the_primary_of_an_ha_router(self):
        end = self.new_end("10.5.0.0/24", ha=True)
        far, ours = self.bgp_tunnel(end)
        source, target = end.hosts[0], far.hosts[0]
        old = self.chassis(end)
        new = self.other_than(old)
        self.assertEqual([], new.node.pids("bird"))
        with (
            self.cloud.capture(f"host {target.address}") as outside,
            source.pinging(target.address),
        ):
            vrrp.set_link(old, end.router_id, "down")
            self.assert_no_bird(old)
            self.assert_routes_traffic(ours, source, far)
        self.assertEqual([], outside.packets())
        self.assertEqual(new, self.chassis(end))
        self.assertEqual({far.cidrs[0]: 1}, self.learned(ours))
        self.delete_end(end, ours)
        for chassis in self.cloud.chassis:
            self.assert_no_bird(chassis)
            self.wait_until_clean(chassis, end.router_id)
