"""The status in the API follows the tunnel."""

import time

from tests.functional import selection
from tests.functional.tunnels import case
from tools.lab import waiting


@selection.long("The same tests run on L3 agents in half the time.")
@selection.quick(
    "Two of them also check OVN in every run.",
    "test_new_connection_goes_from_pending_straight_to_active",
    "test_killed_daemon_is_replaced_and_nothing_leaks",
)
class StatusTest(case.TunnelTestCase):
    def test_new_connection_goes_from_pending_straight_to_active(self):
        a, b = self.a, self.b
        both = self.connect(a, b), self.connect(b, a)
        seen = self.wait_for("ACTIVE", *both)
        self.assertLessEqual(seen, {"PENDING_CREATE", "ACTIVE"})
        log = self.chassis(a).agent.log()
        self.assertIn(f"Connection {both[0]} is ACTIVE", log)
        self.assertNotIn(f"Connection {both[0]} is DOWN", log)
        self.wait_for("ACTIVE", a.service["id"], collection=case.SERVICES)
        self.assert_carries_all(a, both[0], b)

    def test_connection_without_a_peer_is_pending_for_the_grace_period(self):
        a, b = self.a, self.b
        before_create = time.monotonic()
        connection = self.connect(a, b)
        self.assertEqual(
            {"PENDING_CREATE", "DOWN"}, self.wait_for("DOWN", connection)
        )
        self.assertGreater(time.monotonic() - before_create, case.GRACE_PERIOD)
        self.assert_cut(a.hosts[0], b.hosts[0])

    def test_connection_created_disabled_reads_down(self):
        connection = self.connect(self.a, self.b, admin_state_up=False)
        self.wait_for("DOWN", connection)
        self.assertEqual([], self.cloud.ike_sas(self.a.router_id))

    def test_far_end_closing_the_tunnel_is_pushed(self):
        ours, theirs = self.join(self.a, self.b)
        self.assert_carries_all(self.a, ours, self.b)
        self.api.delete(case.CONNECTIONS, theirs)
        self.wait_for("DOWN", ours)
        self.assert_cut(self.a.hosts[0], self.b.hosts[0])

    @selection.long("It restarts an agent.")
    def test_agent_restart_leaves_nothing_pending(self):
        lonely = self.connect(self.a, self.b)
        agent = self.chassis(self.a).agent
        agent.kill()
        self.assertEqual("PENDING_CREATE", self.status(lonely))
        unheard_of = self.connect(self.a, self.c)
        other_side = self.connect(self.c, self.a)
        agent.start()
        self.wait_for("ACTIVE", unheard_of, other_side)
        self.wait_for("DOWN", lonely)
        self.assert_carries_all(self.a, unheard_of, self.c)

    @selection.long("It restarts an agent.")
    def test_poll_notices_what_raises_no_event(self):
        ours, _ = self.join(self.a, self.b)
        chassis = self.chassis(self.a)
        self.reconfigure_agent(
            chassis, {"ipsec": {"ipsec_status_check_interval": 1}}
        )
        self.assert_carries_all(self.a, ours, self.b)
        folder = chassis.router_folder(self.a.router_id)
        socket = f"{folder}/var/run/charon.vici"
        # The daemon lives on, so its event socket stays open and silent.
        chassis.node.run("rm", socket)
        waiting.wait_until(lambda: chassis.node.exists(socket), "a new daemon")
        self.assert_carries_all(self.a, ours, self.b)

    def test_killed_daemon_is_replaced_and_nothing_leaks(self):
        ours, _ = self.join(self.a, self.b)
        source, target = self.a.hosts[0], self.b.hosts[0]
        daemon = self.daemon_pid(self.a)
        with (
            self.cloud.capture(f"host {target.address}") as outside,
            source.pinging(target.address, interval=0.01),
        ):
            self.chassis(self.a).node.shell('kill -KILL "$1"', str(daemon))
            self.assert_carries(self.a, ours, source, target)
        self.assertEqual([], outside.packets())
        self.assertNotEqual(daemon, self.daemon_pid(self.a))

    def test_impossible_connection_alone_reads_error(self):
        working, _ = self.join(self.a, self.b)
        impossible = self.connect(
            self.a, self.c, ipsec={"transform_protocol": "ah"}
        )
        self.wait_for("ERROR", impossible)
        self.assertIn(
            f"connection {impossible} cannot run: [strongswan] esp",
            self.chassis(self.a).agent.log(),
        )
        self.assertEqual("ACTIVE", self.status(working))
        self.assert_carries_all(self.a, working, self.b)
