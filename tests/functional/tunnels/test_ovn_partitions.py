"""BFD decides which host is gone, and a host that is cut off steps back."""

import signal
import time

from tests.functional import selection
from tests.functional.tunnels import test_ovn_moves
from tools.lab import fabric
from tools.lab import waiting

# It is out of reach, so only BFD can explain a failover.
_NEVER = 3600
_LOAD = "for _ in {1..8}; do sha256sum /dev/zero & done; wait"
# BFD gives up after three seconds.
_PAST_DETECTION = 6
# ovn-northd does this to each binding after five minutes.
_AGE_MAC_BINDINGS = ("ovn-sbctl", "--all", "destroy", "MAC_Binding")


class PartitionTest(test_ovn_moves.ThirdChassisTestCase):
    def start_on_the_doomed_host(self, down_time=_NEVER):
        self.watch_agents(failover=True, down_time=down_time)
        self.return_to_the_doomed_host()

    def return_to_the_doomed_host(self):
        self.cloud.wait_for_quick_failover()
        self.move_to(self.doomed)
        self.assert_runs_on(self.doomed)

    def cut(self, *networks, **how):
        return self.cloud.fabric.cut(self.doomed.node, *networks, **how)

    def pinging(self):
        return self.c.hosts[0].pinging(self.far.hosts[0].address)

    def assert_fails_over(self):
        waiting.wait_until(lambda: self.host() != self.doomed, "a move")
        self.assert_far_end_counts(self.c, self.far)
        self.wait_for("ACTIVE", self.ours)

    def assert_is_fenced(self):
        node, namespace = self.doomed.node, f"qvpn-{self.c.router_id}"
        waiting.wait_until(lambda: not node.pids("charon"), "its daemon's end")
        links = node.run("ip", "-brief", "link", "show", "up", netns=namespace)
        self.assertNotIn("vg", links.stdout)

    @selection.ci("It adds a chassis, and waits twice for BFD.")
    def test_cut_off_host_is_fenced_and_a_crashed_one_is_replaced(self):
        self.update(self.ours, initiator="response-only")
        self.start_on_the_doomed_host()
        clear = self.cloud.capture(f"host {self.far.hosts[0].address}")
        with clear, self.pinging():
            with self.cut(fabric.MANAGEMENT, fabric.TUNNELS):
                self.assert_fails_over()
                self.assert_is_fenced()
                heir, stream = self.host(), self.pinging().start()
            self.assert_runs_on(heir)
            stream.stop()
            self.assert_lossless(stream)
            self.return_to_the_doomed_host()
            self.doomed.node.crash()
            self.assert_fails_over()
        self.assertEqual([], clear.packets())

    @selection.long("It waits out five harmless faults.")
    def test_harmless_faults_move_nothing(self):
        self.start_on_the_doomed_host()
        node, spis = self.doomed.node, self.spis(self.c)
        with self.cloud.fabric.lossy(node, fabric.TUNNELS, 0.05):
            time.sleep(3 * _PAST_DETECTION)
        with self.cut(*fabric.NETWORKS):
            time.sleep(1.2)
        node.run("timeout", "8", "bash", "-c", _LOAD, check=False)
        controller = self.doomed.services["ovn-controller"]
        node.run("ovn-appctl", "-t", "ovn-controller", "exit")
        waiting.wait_until(lambda: not controller.running, "its end")
        time.sleep(_PAST_DETECTION)
        controller.start()
        self.cloud.wait_for_quick_failover()
        controller.kill()
        time.sleep(_PAST_DETECTION)
        controller.start()
        self.assert_runs_on(self.doomed)
        with (
            self.pinging() as stream,
            self.cloud.fabric.cut(self.cloud.controller, fabric.MANAGEMENT),
        ):
            time.sleep(2 * _PAST_DETECTION)
        self.assert_lossless(stream)
        self.assert_runs_on(self.doomed)
        self.assertEqual(spis, self.spis(self.c))

    @selection.long("It waits for an agent to look dead.")
    def test_host_without_management_keeps_its_tunnel_until_bfd_loses_it(self):
        self.start_on_the_doomed_host(down_time=4)
        log = self.cloud.servers["maintenance"].log
        refusals = log().count("BFD still sees it")
        with self.cut(fabric.MANAGEMENT):
            with self.pinging() as stream:
                self.cloud.controller.run(*_AGE_MAC_BINDINGS)
                waiting.wait_until(
                    lambda: log().count("BFD still sees it") > refusals,
                    "the refusal to move",
                    60,
                )
            self.assert_lossless(stream)
            self.assertEqual(self.doomed, self.host())
            with self.cut(fabric.TUNNELS, directions=(fabric.SENT,)):
                self.assert_fails_over()
                self.assert_is_fenced()
        self.assert_runs_on(self.host())

    @selection.long("It waits for two calls to time out.")
    def test_drain_waits_for_a_host_that_has_just_lost_management(self):
        self.start_on_the_doomed_host()
        path = f"agents/{self.cloud.agent_id(self.doomed)}/vpn-drains"
        with self.cut(fabric.MANAGEMENT):
            failed = self.api.call("POST", path)["drain"]["failed"]
        self.assertIn("BFD still sees it", failed[self.c.router_id])
        self.assertEqual({}, self.api.call("POST", path)["drain"]["failed"])
        self.assert_fails_over()

    @selection.long("It adds a chassis, and waits for BFD.")
    def test_fenced_host_resumes_if_its_router_could_not_move(self):
        self.start_on_the_doomed_host()
        worker = self.cloud.servers["maintenance"]
        worker.signal(signal.SIGSTOP, group=True)
        with self.cut(fabric.TUNNELS):
            self.assert_is_fenced()
            self.wait_for("DOWN", self.ours)
        self.assert_runs_on(self.doomed)
