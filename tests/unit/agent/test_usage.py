"""Which traffic totals reach the server, and when."""

import unittest

from neutron_vpnaas import model
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.status import _usage
from tests.unit.agent import fakes

ROUTER = fakes.router("r", fakes.routed("c1"), fakes.connection("c2"))


class Server:
    def __init__(self):
        self.calls, self.away = [], False

    def report_usage(self, usage):
        if self.away:
            raise protocols.Failure("no answer")
        self.calls.append(
            {(id, u.epoch): u.traffic.bytes_in for id, u in usage.items()}
        )


class LedgerTest(unittest.TestCase):
    def setUp(self):
        self.clock, self.server = fakes.Clock(), Server()
        self.ledger = _usage.Ledger(4, self.clock)

    def note(self, totals, epoch="a", router=ROUTER):
        usage = {
            id: model.Usage(epoch, model.Traffic(count, 0, 0, 0))
            for id, count in totals.items()
        }
        self.ledger.note("r", router, usage)

    def calls_after(self, seconds):
        self.clock.now += seconds
        self.server.calls = []
        self.ledger.send(self.server)
        return self.server.calls

    def test_only_changed_totals_are_sent_and_they_share_a_call(self):
        self.note({"c1-1": 5, "c2": 0})
        self.assertEqual([], self.calls_after(3))
        self.note({"c1-1": 5, "c2": 7})
        self.assertEqual(
            [{("c1", "a-1"): 5, ("c2", "a"): 7}], self.calls_after(1)
        )
        self.note({"c1-1": 5, "c2": 7})
        self.assertIsNone(self.ledger.seconds_until_due())

    def test_the_last_totals_of_a_router_that_has_left_are_sent(self):
        self.note({"c1-1": 5, "c1-2": 0})
        self.note({"c1-1": 6, "c1-2": 2}, router=None)
        self.assertCountEqual(
            [{("c1", "a-1"): 6}, {("c1", "a-2"): 2}], self.calls_after(4)
        )

    def test_no_epoch_is_lost_while_the_server_is_away(self):
        self.note({"c2": 5})
        self.server.away = True
        self.assertRaises(protocols.Failure, self.calls_after, 4)
        self.note({"c2": 1}, epoch="b")
        self.server.away = False
        self.assertCountEqual(
            [{("c2", "a"): 5}, {("c2", "b"): 1}], self.calls_after(10)
        )
