import threading
import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.agent.loop import workqueue
from tests.unit.agent import fakes

STEPS = strategies.lists(
    strategies.tuples(
        strategies.sampled_from(["add", "take", "done", "later", "wait"]),
        strategies.sampled_from("abc"),
    )
)


class WorkQueueTest(unittest.TestCase):
    def setUp(self):
        self.clock = fakes.Clock()
        self.queue = workqueue.WorkQueue(self.clock)

    def take_all(self):
        return list(iter(lambda: self.queue.take(block=False), None))

    def run_once(self, key, again_after):
        self.queue.add(key)
        self.assertEqual([key], self.take_all())
        self.queue.done(key, again_after)

    def test_repeats_collapse(self):
        for key in "abab":
            self.queue.add(key)
        self.assertEqual(["a", "b"], self.take_all())

    def test_changes_overtake_timed_work(self):
        self.run_once("timed", again_after=5)
        self.clock.now += 5
        self.queue.add("changed")
        self.assertEqual(["changed", "timed"], self.take_all())

    def test_changes_overtake_a_backlog_but_not_for_ever(self):
        for number in range(100):
            self.queue.add_to_backlog(str(number))
        self.clock.now += 0.7
        self.queue.add("changed")
        self.queue.add_to_backlog("99")
        self.assertFalse(self.queue.wait_until_idle("98", 0))
        taken = self.take_all()
        self.assertEqual(["0", "1", "changed", "99", "98", "2"], taken[:6])
        self.assertEqual(101, len(taken))

    def test_timed_work_waits_briefly_for_other_timed_work_alone(self):
        self.queue = workqueue.WorkQueue(self.clock, stagger=0.25)
        for key in "abc":
            self.run_once(key, again_after=1)
        self.clock.now += 1
        self.assertEqual(["a"], self.take_all())
        self.queue.add("changed")
        self.assertEqual(["changed"], self.take_all())
        self.queue.done("a")
        self.assertEqual(["b"], self.take_all())
        self.clock.now += 0.25
        self.assertEqual(["c"], self.take_all())

    def test_waiting_thread_wakes_when_stuck_timed_work_has_had_its_time(self):
        queue = workqueue.WorkQueue(stagger=0.01)
        for key in ("stuck", "free"):
            queue.add(key)
            queue.done(queue.take(), again_after=0)
        self.addCleanup(queue.close)
        give_up = threading.Timer(30, queue.close)
        self.addCleanup(give_up.cancel)
        give_up.start()
        self.assertEqual(["stuck", "free"], [queue.take(), queue.take()])

    def test_head_start_of_a_change_is_five_seconds(self):
        self.run_once("timed", again_after=1)
        self.clock.now += 1 + 4.9
        self.queue.add("early")
        self.clock.now += 0.2
        self.queue.add("late")
        self.assertEqual(["early", "timed", "late"], self.take_all())

    def test_change_does_not_cost_an_overdue_key_its_place(self):
        self.run_once("overdue", again_after=1)
        self.clock.now += 60
        self.queue.add("other")
        self.queue.add("overdue")
        self.assertEqual(["overdue", "other"], self.take_all())

    def test_repeated_change_keeps_the_place_of_the_first(self):
        self.run_once("timed", again_after=1)
        self.queue.add("changed")
        self.clock.now += 60
        self.queue.add("changed")
        self.assertEqual(["changed", "timed"], self.take_all())

    def test_busy_keys_do_not_starve_a_quiet_one(self):
        self.run_once("quiet", again_after=1)
        served = []
        for _ in range(20):
            for key in "abcdefghi":
                self.queue.add(key)
            served.append(self.queue.take(block=False))
            self.clock.now += 1
            self.queue.done(served[-1])
        self.assertIn("quiet", served)

    def test_a_pass_replaces_the_earlier_timer(self):
        self.run_once("a", again_after=5)
        self.run_once("a", again_after=60)
        self.clock.now += 59
        self.assertEqual([], self.take_all())
        self.clock.now += 1
        self.assertEqual(["a"], self.take_all())

    def test_closing_ends_a_wait(self):
        self.queue.close()
        self.assertIsNone(self.queue.take())

    @fakes.seeded
    @hypothesis.given(STEPS)
    def test_no_key_is_lost_invented_or_run_twice_at_once(self, steps):
        self.setUp()
        owed, running = set(), set()

        def claim(key):
            self.assertIn(key, owed - running)
            owed.remove(key)
            running.add(key)

        for action, key in steps:
            if action == "add":
                self.queue.add(key)
                owed.add(key)
            elif action == "take" and (taken := self.queue.take(block=False)):
                claim(taken)
            elif action == "wait":
                self.clock.now += 1
            elif action in ("done", "later") and key in running:
                running.remove(key)
                self.queue.done(key, 2 if action == "later" else None)
                owed.update(key if action == "later" else "")
        for key in running:
            self.queue.done(key)
        self.clock.now += 2
        self.assertCountEqual(owed, self.take_all())
