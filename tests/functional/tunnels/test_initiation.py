"""Who starts a tunnel, against a far end that never does unless told to."""

import time

from tests.functional import selection
from tests.functional.tunnels import case
from tests.functional.tunnels import swanctl_conf
from tools.lab import waiting


@selection.long("The same tests run on L3 agents in half the time.")
class InitiationTest(case.TunnelTestCase):
    def setUp(self):
        super().setUp()
        self.far = self.far_end("10.9.0.0/24")

    def load(self, **settings):
        self.far.load(swanctl_conf.render(self.far, self.a, **settings))

    def wait_for_two_attempts(self, refusal):
        waiting.wait_until(
            lambda: self.far.charon.log().count(refusal) >= 2,
            f"the far end to say {refusal!r} twice",
        )

    def test_retries_after_each_kind_of_refusal(self):
        self.load(key="another key")
        ours = self.connect(self.a, self.far)
        self.wait_for_two_attempts("MAC mismatched")
        # The policy says aes-256, and nothing outside it may be agreed.
        self.load(esp="aes128-sha256")
        self.wait_for_two_attempts("no acceptable proposal found")
        self.assert_cut(self.a.hosts[0], self.far.hosts[0])
        self.load()
        self.wait_for("ACTIVE", ours)
        self.assert_carries_all(self.a, ours, self.far)

    @selection.long("It waits for IKE to time out.")
    def test_retries_after_silence_and_after_being_closed(self):
        self.far.charon.stop()
        with self.cloud.capture(f"udp and dst {self.far.address}") as sent:
            ours = self.connect(self.a, self.far)
            self.wait_for("DOWN", ours)
        self.assertGreater(sent.count(), 1)
        self.far.charon.start()
        self.load()
        self.wait_for("ACTIVE", ours)
        first = self.spis(self.a, ours)
        self.far.control("--terminate", "--ike", "cloud")
        self.assert_carries_all(self.a, ours, self.far)
        self.assertTrue(first.isdisjoint(self.spis(self.a, ours)))

    @selection.long("It waits for the daemon's timers.")
    def test_crossed_call_that_replaces_ours_costs_no_packet(self):
        first = swanctl_conf.render(self.far, self.a)
        # Only for a conn that differs does the far end open a second IKE SA.
        second = first.replace(" cloud {", " again {\nrekey_time = 5h")
        self.far.load(first + second)
        ours = self.connect(self.a, self.far)
        self.wait_for("ACTIVE", ours)
        self.far.control("--initiate", "--ike", "again", "--child", "c0")
        self.assertEqual(2, len(self.cloud.ike_sas(self.a.router_id)))
        self.assert_carries_all(self.a, ours, self.far)
        with self.a.hosts[0].pinging(self.far.hosts[0].address) as stream:
            # charon ends the older SA after ten seconds.
            time.sleep(12)
        self.assert_lossless(stream)
        (left,) = self.cloud.ike_sas(self.a.router_id)
        self.assertNotIn("initiator", left)

    def test_response_only_waits_for_the_far_end(self):
        self.load()
        opening = f"udp dst port 500 and src {self.a.address}"
        with self.cloud.capture(opening) as before:
            ours = self.connect(self.a, self.far, initiator="response-only")
            self.wait_for("DOWN", ours)
            self.assert_cut(self.a.hosts[0], self.far.hosts[0])
        self.far.control("--initiate", "--child", "c0")
        self.wait_for("ACTIVE", ours)
        self.assert_carries_all(self.a, ours, self.far)
        with self.cloud.capture(opening) as after:
            self.far.control("--terminate", "--ike", "cloud")
            self.wait_for("DOWN", ours)
            self.assert_cut(self.a.hosts[0], self.far.hosts[0])
        self.assertEqual([], before.packets() + after.packets())
