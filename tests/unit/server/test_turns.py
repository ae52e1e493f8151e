"""How many calls of agents run at once."""

from concurrent import futures
import threading
import unittest

from neutron_vpnaas.server import _turns


class TurnsTest(unittest.TestCase):
    def _enters(self, turns):
        """Try from another thread. Give the event that says it has a turn."""
        entered = threading.Event()

        def call():
            with turns.take():
                entered.set()

        self.enterContext(futures.ThreadPoolExecutor()).submit(call)
        return entered

    def test_call_waits_until_another_ends_even_by_an_error(self):
        turns = _turns.Turns(2, patience=30)
        with turns.take():
            with self.assertRaises(KeyError), turns.take():
                entered = self._enters(turns)
                self.assertFalse(entered.wait(0.05))
                raise KeyError
            self.assertTrue(entered.wait(10))

    def test_stuck_call_stops_no_other_and_the_limit_stays(self):
        turns = _turns.Turns(1, patience=0.2)
        with turns.take():
            self.assertTrue(self._enters(turns).wait(10))
            self.assertFalse(self._enters(turns).wait(0.05))

    def test_pool_without_a_limit_makes_no_call_wait(self):
        self.assertTrue(self._enters(_turns.Turns(0, patience=30)).wait(10))
