"""Each accepted change reaches its tunnel, and no other."""

import contextlib

from tests.functional import selection
from tests.functional.tunnels import case


@selection.long("The same tests run on L3 agents in half the time.")
@selection.quick(
    "One of them also checks OVN in every run.",
    "test_admin_state_then_deletion",
)
class ChangeTest(case.TunnelTestCase):
    """a is joined to b by the tunnel under test, and to c by a bystander."""

    def setUp(self):
        super().setUp()
        self.bystander, _ = self.join(self.a, self.c)
        self.ours, self.theirs = self.join(self.a, self.b)
        self.assert_carries_all(self.a, self.bystander, self.c)
        self.assert_carries_all(self.a, self.ours, self.b)

    @contextlib.contextmanager
    def bystander_unharmed(self):
        spis = self.spis(self.a, self.bystander)
        with self.a.hosts[0].pinging(self.c.hosts[0].address) as stream:
            yield
        self.assert_lossless(stream)
        self.assertLessEqual(spis, self.spis(self.a, self.bystander))

    def assert_goes_down(self):
        self.wait_for("DOWN", self.ours, self.theirs)
        self.assert_cut(self.a.hosts[0], self.b.hosts[0])

    def assert_comes_back(self):
        self.wait_for("ACTIVE", self.ours, self.theirs)
        self.assert_carries_all(self.a, self.ours, self.b)

    def test_key(self):
        key = "\"new\" 'key' #\\ {ü} 0x41"
        with self.bystander_unharmed():
            self.update(self.ours, psk=key)
            self.assert_goes_down()
            self.update(self.theirs, psk=key)
            self.assert_comes_back()
        for chassis in self.cloud.chassis:
            for secret in (case.KEY, "{ü}"):
                self.assertNotIn(secret, chassis.agent.log())

    def test_subnets(self):
        a, b = self.a, self.b

        def use(subnets):
            for connection, end, peer in (
                (self.ours, a, b),
                (self.theirs, b, a),
            ):
                self.update(
                    connection,
                    local_ep_group_id=self.local_group(end, subnets),
                    peer_ep_group_id=self.group("cidr", peer.cidrs[:subnets]),
                )

        with self.bystander_unharmed():
            use(subnets=2)
            self.assert_carries_all(a, self.ours, b, subnets=2)
            use(subnets=1)
            self.assert_stops(a.hosts[1], b.hosts[0])
            self.assert_stops(a.hosts[0], b.hosts[1])
            self.assert_comes_back()

    def test_peer(self):
        """The same two sites move to IPv6 addresses and to names."""
        ends = (
            (self.ours, self.b, "a.example.test", "vpn@b.example.test"),
            (self.theirs, self.a, "vpn@b.example.test", "@a.example.test"),
        )
        with self.bystander_unharmed():
            for connection, peer, local_id, peer_id in ends:
                self.update(
                    connection,
                    peer_address=peer.service["external_v6_ip"],
                    local_id=local_id,
                    peer_id=peer_id,
                )
                if connection == self.ours:
                    self.assert_goes_down()
            self.assert_comes_back()
        sa, *_ = self.cloud.child_sas(self.a.router_id, self.ours)
        self.assertEqual(
            (self.b.service["external_v6_ip"], "vpn@b.example.test"),
            (sa.ike["remote-host"], sa.ike["remote-id"]),
        )

    def test_admin_state_then_deletion(self):
        with self.bystander_unharmed():
            self.update(self.ours, admin_state_up=False)
            self.wait_for("DOWN", self.ours, self.theirs)
            self.assert_switched_off(self.a.hosts[0], self.b.hosts[0])
            self.update(self.ours, admin_state_up=True)
            self.assert_comes_back()
            self.api.delete(case.CONNECTIONS, self.ours)
            self.wait_for("DOWN", self.theirs)
            self.assert_stops(self.a.hosts[0], self.b.hosts[0])
        self.assertEqual(set(), self.spis(self.a, self.ours))

    def test_name_and_unchanged_values_restart_nothing(self):
        spis = self.spis(self.a, self.ours)
        stored = self.api.show(case.CONNECTIONS, self.ours)
        unchanged = ("psk", "peer_address", "peer_id", "dpd", "mtu")
        with self.a.hosts[0].pinging(self.b.hosts[0].address) as stream:
            self.update(self.ours, name="renamed", description="reworded")
            self.update(self.ours, **{key: stored[key] for key in unchanged})
            self.update(
                self.ours, local_ep_group_id=self.local_group(self.a, 1)
            )
            self.api.update(case.SERVICES, self.a.service["id"], name="other")
            # Once this has had its effect, the agent has seen the rest.
            self.update(self.bystander, admin_state_up=False)
            self.wait_for("DOWN", self.bystander)
        self.assert_lossless(stream)
        self.assertLessEqual(spis, self.spis(self.a, self.ours))


@selection.long("The same tests run on L3 agents in half the time.")
class ServiceTest(case.TunnelTestCase):
    def test_services_of_a_router_run_together_and_stop_apart(self):
        first, _ = self.join(self.a, self.b)
        self.assert_carries_all(self.a, first, self.b)
        again = case.add_service(self.api, self.a.site)
        self.addCleanup(self.api.delete, case.SERVICES, again.service["id"])
        with self.a.hosts[0].pinging(self.b.hosts[0].address) as stream:
            second, _ = self.join(again, self.c)
            self.assert_carries_all(again, second, self.c)
            self.disable_service(again)
            self.wait_for("DOWN", second)
            self.wait_for(
                "DOWN", again.service["id"], collection=case.SERVICES
            )
            self.assert_switched_off(again.hosts[0], self.c.hosts[0])
        self.assert_lossless(stream)
        self.assertEqual(
            "ACTIVE", self.status(self.a.service["id"], case.SERVICES)
        )

    def test_daemon_and_folder_go_when_everything_is_down(self):
        ours, theirs = self.join(self.a, self.b)
        chassis = self.chassis(self.a)
        folder = chassis.router_folder(self.a.router_id)
        daemon = self.daemon_pid(self.a)
        # As upstream leaves it: root's, in the agent's folder.
        chassis.node.write(f"{folder}/etc/strongswan.d/charon.conf", "")
        self.disable_service(self.a)
        self.wait_for("DOWN", ours, theirs)
        self.assertFalse(chassis.node.exists(folder))
        self.assertFalse(chassis.node.has_process(daemon))
        self.assert_switched_off(self.a.hosts[0], self.b.hosts[0])
        self.enable_service(self.a)
        self.wait_for("ACTIVE", ours, theirs)
        self.assert_carries_all(self.a, ours, self.b)
