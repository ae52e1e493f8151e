import unittest

from neutron_vpnaas.server.ovn.hosts import dead_agents

AGENTS = set("abcdefghij")


class JudgeTest(unittest.TestCase):
    def setUp(self):
        self.judge = dead_agents.DeadAgentTracker(down_time=75)

    def verdict(self, now, silent="", absent=""):
        live = AGENTS - {*silent, *absent}
        found = self.judge.update(AGENTS, live, set(silent), now)
        return "".join(sorted(found.dead)), found.may_move

    def test_minority_is_moved_at_once(self):
        self.assertEqual(("abc", True), self.verdict(0, silent="abc"))

    def test_absent_chassis_gets_its_time_each_time(self):
        for now, absent, dead in (
            (0, "a", ""),
            (70, "", ""),
            (80, "a", ""),
            (154, "a", ""),
            (155, "a", "a"),
        ):
            self.assertEqual((dead, True), self.verdict(now, absent=absent))

    def test_majority_is_left_alone_until_the_recovery_has_ended(self):
        for now, silent, may_move in (
            (0, "abcdefg", False),
            (1000, "abcdefg", False),
            (1015, "abcde", False),
            (1080, "ab", False),
            (1150, "ab", False),
            (1155, "ab", True),
        ):
            self.assertEqual((silent, may_move), self.verdict(now, silent))
