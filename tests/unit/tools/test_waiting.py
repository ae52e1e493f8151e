import threading
import unittest

from tools.lab import errors
from tools.lab import waiting


class WaitUntilTest(unittest.TestCase):
    def test_it_returns_the_first_true_result(self):
        results = iter([None, [], "found", "later"])
        found = waiting.wait_until(results.__next__, "it", interval=0)
        self.assertEqual("found", found)

    def test_a_time_out_names_the_condition_and_the_last_result(self):
        with self.assertRaisesRegex(errors.TimedOut, r"0 s for rain.*\[\]"):
            waiting.wait_until(list, "rain", timeout=0)

    def test_only_the_named_errors_are_ignored(self):
        def check():
            raise KeyError("cloud")

        with self.assertRaisesRegex(errors.TimedOut, "KeyError: 'cloud'"):
            waiting.wait_until(check, "rain", timeout=0, ignore=(KeyError,))
        with self.assertRaises(KeyError):
            waiting.wait_until(check, "rain", ignore=(OSError,))


class TogetherTest(unittest.TestCase):
    def test_jobs_overlap_and_results_keep_their_order(self):
        gate = threading.Event()
        results = waiting.together(lambda: gate.wait(30), gate.set)
        self.assertEqual([True, None], results)

    def test_an_error_does_not_wait_for_the_other_jobs(self):
        gate, finished = threading.Event(), []
        self.addCleanup(gate.set)
        with self.assertRaises(ZeroDivisionError):
            waiting.together(
                lambda: finished.append(gate.wait(30)), lambda: 1 / 0
            )
        self.assertEqual([], finished)
