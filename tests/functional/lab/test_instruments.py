"""Other tests trust these to notice a lost packet, or a leaked one."""

import time

from tests.functional import cloud
from tools.lab import capture
from tools.lab import hosts
from tools.lab import lab

GATEWAY = "10.0.0.1"


class InstrumentsTest(cloud.LabTestCase):
    def setUp(self):
        super().setUp()
        cloud.close_shared_lab()
        owner = lab.Lab().open()
        self.addCleanup(owner.close)
        self.node = owner.add_node("node")
        self.host = hosts.Host.create(self.node, "10.0.0.2/24", GATEWAY)
        self.node.bring_up(self.host.port, f"{GATEWAY}/24")

    def answer_pings(self, answer):
        setting = f"net.ipv4.icmp_echo_ignore_all={int(not answer)}"
        self.node.run("sysctl", setting)

    def test_a_stream_counts_exactly_the_unanswered_requests(self):
        with (
            capture.Capture(self.node, self.host.port, "icmp") as wire,
            self.host.pinging(GATEWAY) as stream,
        ):
            for answer in (False, True):
                self.answer_pings(answer)
                time.sleep(0.4)
        requests = wire.count("icmp[icmptype] = icmp-echo")
        replies = wire.count("icmp[icmptype] = icmp-echoreply")
        self.assertGreater(stream.lost, 0)
        self.assertEqual(requests - replies, stream.lost)

    def test_a_capture_holds_its_last_packet(self):
        with capture.Capture(self.node, self.host.port) as wire:
            self.assertTrue(self.host.ping(GATEWAY))
        self.assertEqual(2, wire.count("icmp"))
        self.answer_pings(False)
        self.assertFalse(self.host.ping(GATEWAY, timeout=0.1))
