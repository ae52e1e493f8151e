import unittest

from neutron_vpnaas.scheduler import vpn_agent_scheduler as schedulers
from neutron_vpnaas.server.ovn.hosts import scheduler

IDLE = scheduler.Candidate("1", "idle", frozenset({"a"}), routers=0)
BUSY = scheduler.Candidate("2", "busy", frozenset({"b", "c"}), routers=5)


class SchedulerTest(unittest.TestCase):
    def test_least_routers_ignores_zones(self):
        choose = schedulers.LeastRoutersScheduler().choose
        self.assertEqual(IDLE, choose([BUSY, IDLE], ["b"]))
        self.assertIsNone(choose([], []))

    def test_zones_come_before_load(self):
        choose = schedulers.AZLeastRoutersScheduler().choose
        self.assertEqual(BUSY, choose([BUSY, IDLE], ["c"]))
        self.assertEqual(IDLE, choose([BUSY, IDLE], []))
        self.assertIsNone(choose([BUSY, IDLE], ["d"]))

    def test_chance_uses_every_agent(self):
        choose = schedulers.ChanceScheduler().choose
        self.assertEqual(
            {BUSY, IDLE}, {choose([BUSY, IDLE], []) for _ in range(64)}
        )
        self.assertIsNone(choose([], []))
