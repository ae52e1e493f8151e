import unittest

from neutron_vpnaas.server.status import control_plane
from tests.unit.agent import fakes


class ControlPlaneTest(unittest.TestCase):
    def setUp(self):
        self.clock = fakes.Clock()
        self.probe = lambda: None
        self.plane = control_plane.ControlPlane(
            lambda: self.probe(), 75, 135, self.clock
        )
        self.assertEqual(135, self.seconds_until_settled())

    def seconds_until_settled(self):
        start = self.clock.now
        while not self.plane.is_settled():
            self.clock.now += 15
        return self.clock.now - start

    def test_outage_is_logged_once_even_if_no_probe_has_ever_passed(self):
        plane = control_plane.ControlPlane(lambda: 1 / 0, 75, 135, self.clock)
        with self.assertLogs(level="WARNING") as logs:
            self.assertFalse(plane.is_settled() or plane.is_settled())
        self.assertEqual(1, len(logs.output))

    def test_failed_probe_starts_the_wait_again(self):
        self.probe = lambda: 1 / 0
        with self.assertLogs(level="WARNING"):
            self.assertFalse(self.plane.is_settled())
        self.probe = lambda: None
        self.assertEqual(135, self.seconds_until_settled())

    def test_so_does_one_that_waits_an_outage_out(self):
        def slow():
            self.clock.now += 50
            self.probe = lambda: None

        self.probe = slow
        self.assertEqual(50 + 135, self.seconds_until_settled())

    def test_so_does_a_time_without_probes(self):
        self.clock.now += 75
        self.assertEqual(0, self.seconds_until_settled())
        self.clock.now += 76
        self.assertEqual(135, self.seconds_until_settled())
