import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons.libreswan import pluto_log
from neutron_vpnaas.agent.daemons.strongswan import charon_log
from neutron_vpnaas.model.reasons import Cause
from tests.unit.agent import fakes

CALL = "initiating IKE_SA c1[1] to 192.0.2.2"
CALLED = "192.0.2.2 is initiating an IKE_SA"
REFUSED = "received AUTHENTICATION_FAILED notify error"
UP = "IKE_SA c1[1] established between 192.0.2.1[a]...192.0.2.2[b]"
RESENT = "retransmit 3 of request with message ID 0"


class JournalTest(unittest.TestCase):
    def setUp(self):
        self.clock = fakes.Clock()
        self.journal = ike_events.EventLog(charon_log.RULES, self.clock)
        self.first = fakes.connection("c1")
        self.sibling = fakes.connection(
            "c2", peer=fakes.end("192.0.2.2", "10.3.0.0/24")
        )
        self.stranger = fakes.connection(
            "c3", peer=fakes.end("192.0.2.3", "10.4.0.0/24")
        )
        self.journal.begin_pass([self.first, self.stranger], str)

    def hear(self, sa, conn, *texts):
        self.clock.now += 1
        lines = [ike_events.Line(str(sa), conn, text) for text in texts]
        return [self.journal.read(line) for line in lines][-1]

    def causes(self, *whole):
        return self.journal.end_pass(whole)

    def test_repeat_is_no_news(self):
        self.assertTrue(self.hear(1, "c1", CALL, REFUSED))
        self.assertFalse(self.hear(2, "c1", CALL, REFUSED))
        self.assertEqual({"c1": Cause.KEY_OR_IDENTITY}, self.causes())
        self.assertEqual((), self.journal.events("c3"))

    def test_ends_that_call_in_turn_keep_the_sharper_cause_for_a_while(self):
        self.hear(1, "", CALLED, "no matching peer config found")
        self.assertFalse(self.hear(2, "c1", CALL, REFUSED))
        self.assertFalse(self.hear(3, "c1", CALL, RESENT))
        self.assertEqual({"c1": Cause.IDENTITY}, self.causes())
        self.clock.now += 60
        self.assertFalse(self.hear(4, "c1", CALL, REFUSED))
        self.assertTrue(self.hear(5, "c1", CALL, RESENT))

    def test_close_is_a_refusal_only_right_after_the_greeting(self):
        closed = "received DELETE for IKE_SA c1[1]"
        self.hear(1, "c1", CALLED, UP)
        self.clock.now += 1800
        self.assertFalse(self.hear(1, "c1", closed))
        self.assertTrue(self.hear(2, "c1", CALLED, UP, closed))
        self.assertEqual({"c1": Cause.HUNG_UP}, self.causes())

    def test_replaced_sa_is_known_until_the_daemon_restarts(self):
        self.hear(1, "c1", CALL, UP, "schedule delete of duplicate IKE_SA for")
        self.hear(2, "c1", CALLED, UP)
        self.assertEqual({"1"}, self.journal.replaced_sas())
        self.journal.daemon_restarts()
        self.assertEqual(set(), self.journal.replaced_sas())

    def test_success_of_one_pair_ends_an_older_cause(self):
        self.hear(1, "c1", CALL, REFUSED)
        self.hear(2, "c1", CALL, UP, "CHILD_SA c1{1} established with SPIs")
        self.assertEqual({}, self.causes())

    def test_late_answer_replaces_silence_but_not_the_reverse(self):
        self.assertTrue(self.hear(1, "c1", CALL, RESENT))
        self.assertTrue(self.hear(1, "c1", "ignore malformed INFORMATIONAL"))
        self.assertFalse(self.hear(1, "c1", RESENT))
        self.assertEqual({"c1": Cause.KEY}, self.causes())

    def test_cause_goes_with_a_change_or_a_success(self):
        self.hear(1, "c1", CALL, REFUSED)
        changed = [fakes.connection(psk="new")]
        self.journal.begin_pass(changed, str)
        self.assertEqual({}, self.causes())
        # This pass saw the SA before it went.
        self.hear(2, "c1", CALL, REFUSED)
        self.causes("c1")
        self.assertIn("c1", self.causes())
        self.journal.begin_pass(changed, str)
        self.causes("c1")
        self.assertEqual({}, self.causes())

    def test_connections_that_share_an_ike_sa_learn_nothing_of_each_other(
        self,
    ):
        self.journal.begin_pass([self.first, self.sibling], str)
        self.hear(1, "c1", CALL, UP, "establishing CHILD_SA c2{1}")
        self.hear(1, "c1", "received TS_UNACCEPTABLE notify")
        self.assertEqual({"c2": Cause.SUBNETS}, self.causes())
        self.hear(1, "c1", "traffic selectors 10.3.0.0/24 === x unacceptable")
        self.assertNotIn("10.3.0.0", str(self.journal.events("c1")))

    @fakes.seeded
    @hypothesis.given(strategies.lists(strategies.text()))
    def test_unknown_lines_leave_no_trace(self, texts):
        for dialect in (charon_log, pluto_log):
            log = ike_events.EventLog(dialect.RULES)
            log.begin_pass([self.first], str)
            for text in texts:
                self.assertFalse(log.read(ike_events.Line("1", "c1", text)))
            self.assertEqual((), log.events("c1"))
