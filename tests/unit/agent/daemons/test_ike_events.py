import dataclasses
import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons.libreswan import pluto_log
from neutron_vpnaas.agent.daemons.strongswan import charon_log
from neutron_vpnaas.model.reasons import Cause
from tests.unit.agent import fakes

OURS = "initiating IKE_SA c1[1] to 192.0.2.2"
THEIRS = "192.0.2.2 is initiating an IKE_SA"
REFUSED = "received AUTHENTICATION_FAILED notify error"
UP = "IKE_SA c1[1] established between 192.0.2.1[a]...192.0.2.2[b]"
RESENT = "retransmit 3 of request with message ID 0"


class EventLogTest(unittest.TestCase):
    def setUp(self):
        self.clock = fakes.Clock()
        self.log = ike_events.EventLog(charon_log.RULES, self.clock)
        self.first = fakes.connection("c1")
        self.sibling = fakes.connection(
            "c2", peer=fakes.end("192.0.2.2", "10.3.0.0/24")
        )
        self.stranger = fakes.connection(
            "c3", peer=fakes.end("192.0.2.3", "10.4.0.0/24")
        )
        self.log.begin_pass([self.first, self.stranger], str)

    def hear(self, sa, conn, *texts):
        self.clock.now += 1
        lines = [ike_events.Line(str(sa), conn, text) for text in texts]
        return [self.log.read(line) for line in lines][-1]

    def causes(self, *whole):
        return self.log.end_pass(whole)

    def test_repeat_is_no_news(self):
        self.assertTrue(self.hear(1, "c1", OURS, REFUSED))
        self.assertFalse(self.hear(2, "c1", OURS, REFUSED))
        self.assertEqual({"c1": Cause.KEY_OR_IDENTITY}, self.causes())
        self.assertEqual((), self.log.events("c3"))

    def test_ends_that_initiate_in_turn_keep_the_sharper_cause(
        self,
    ):
        self.hear(1, "", THEIRS, "no matching peer config found")
        self.assertFalse(self.hear(2, "c1", OURS, REFUSED))
        self.assertFalse(self.hear(3, "c1", OURS, RESENT))
        self.assertEqual({"c1": Cause.IDENTITY}, self.causes())
        self.clock.now += 60
        self.assertFalse(self.hear(4, "c1", OURS, REFUSED))
        self.assertTrue(self.hear(5, "c1", OURS, RESENT))

    def test_close_is_a_refusal_only_right_after_the_greeting(self):
        closed = "received DELETE for IKE_SA c1[1]"
        self.hear(1, "c1", THEIRS, UP)
        self.clock.now += 1800
        self.assertFalse(self.hear(1, "c1", closed))
        self.assertTrue(self.hear(2, "c1", THEIRS, UP, closed))
        self.assertEqual({"c1": Cause.HUNG_UP}, self.causes())

    def test_replaced_sa_is_known_until_the_daemon_restarts(self):
        self.hear(1, "c1", OURS, UP, "schedule delete of duplicate IKE_SA for")
        self.hear(2, "c1", THEIRS, UP)
        self.assertEqual({"1"}, self.log.replaced_sas())
        self.log.daemon_restarts()
        self.assertEqual(set(), self.log.replaced_sas())

    def test_success_of_one_pair_ends_an_older_cause(self):
        self.hear(1, "c1", OURS, REFUSED)
        self.hear(2, "c1", OURS, UP, "CHILD_SA c1{1} established with SPIs")
        self.assertEqual({}, self.causes())

    def test_late_answer_replaces_silence_but_not_the_reverse(self):
        self.assertTrue(self.hear(1, "c1", OURS, RESENT))
        self.assertTrue(self.hear(1, "c1", "ignore malformed INFORMATIONAL"))
        self.assertFalse(self.hear(1, "c1", RESENT))
        self.assertEqual({"c1": Cause.KEY_OR_IDENTITY}, self.causes())

    def test_cause_goes_with_a_change_or_a_success(self):
        self.hear(1, "c1", OURS, REFUSED)
        changed = [fakes.connection(psk="new")]
        self.log.begin_pass(changed, str)
        self.assertEqual({}, self.causes())
        # This pass saw the SA before it went.
        self.hear(2, "c1", OURS, REFUSED)
        self.causes("c1")
        self.assertIn("c1", self.causes())
        self.log.begin_pass(changed, str)
        self.causes("c1")
        self.assertEqual({}, self.causes())

    def test_connections_that_share_an_ike_sa_learn_nothing_of_each_other(
        self,
    ):
        self.log.begin_pass([self.first, self.sibling], str)
        self.hear(1, "c1", OURS, UP, "establishing CHILD_SA c2{1}")
        self.hear(1, "c1", "received TS_UNACCEPTABLE notify")
        self.assertEqual({"c2": Cause.SUBNETS}, self.causes())
        self.hear(1, "c1", "traffic selectors 10.3.0.0/24 === x unacceptable")
        self.assertNotIn("10.3.0.0", str(self.log.events("c1")))

    def call(self, address, claimed, called="%any"):
        self.hear(
            self.clock.now,
            "",
            f"{address} is initiating an IKE_SA",
            "looking for peer configs matching "
            f"192.0.2.1[{called}]...{address}[{claimed}]",
            "no matching peer config found",
        )
        return self.log.seen()

    def test_mismatch_shows_what_was_sent_with_its_type(self):
        for claimed, called, words in (
            ("gw", "%any", "calls itself the name or key id 'gw'"),
            ("a@b", "%any", "calls itself the e-mail address 'a@b'"),
            ("01:ff", "%any", "calls itself the key id '#01ff'"),
            ("192.0.2.2", "%any", "which is the peer_id @192.0.2.2."),
            (
                "192.0.2.2",
                "10.0.0.1",
                "expects us to be the address '10.0.0.1'",
            ),
        ):
            self.assertIn(words, self.call("192.0.2.2", claimed, called)["c1"])

    def test_call_from_elsewhere_is_shown_and_blames_no_dynamic_peer(self):
        dynamic = fakes.connection(
            "c4", peer=fakes.end("0.0.0.0", "10.5.0.0/24")
        )
        self.log.begin_pass([self.first, self.stranger, dynamic], str)
        seen = self.call("198.51.100.7", "192.0.2.2")
        self.assertEqual({"c1"}, seen.keys())
        self.assertIn("come from 198.51.100.7", seen["c1"])
        self.assertEqual({}, self.causes())
        self.clock.now += ike_events.SHARPER_FOR
        self.assertEqual({}, self.log.seen())

    def test_unnamed_caller_is_blamed_on_a_dynamic_peer_only_for_a_while(self):
        dynamic = fakes.connection(
            "d", peer=fakes.end("0.0.0.0", "10.5.0.0/24")
        )
        self.log.begin_pass([dynamic], str)
        lines = "10.0.0.{} is initiating an IKE_SA", "no proposal found"
        news = [
            self.hear(n, "", *(line.format(n) for line in lines))
            for n in range(10)
        ]
        self.assertEqual(2, sum(news))
        self.assertEqual({"d": Cause.IKE_PROPOSAL}, self.causes())
        self.assertIn("before the caller had named", self.log.seen()["d"])
        self.clock.now += ike_events.SHARPER_FOR
        self.assertEqual({}, self.causes())

    def test_wrong_local_id_is_no_clash_with_another_ike_policy(self):
        ike = dataclasses.replace(self.first.ike, proposals=())
        other = dataclasses.replace(self.sibling, ike=ike)
        self.log.begin_pass([self.first, other], str)
        self.call("192.0.2.2", "192.0.2.2", "wrong.example")
        self.assertIs(Cause.IDENTITY, self.causes()["c1"])

    def test_flood_of_calls_is_news_only_now_and_then(self):
        news = [
            self.hear(n, "", f"no IKE config found for 192.0.2.1...10.0.0.{n}")
            for n in range(50)
        ]
        self.assertEqual(10, sum(news))
        self.assertEqual(3, self.log.seen()["c1"].count("10.0.0."))

    def test_retries_do_not_fill_the_events(self):
        self.hear(1, "c1", OURS, UP)
        for sa in range(2, 40):
            self.hear(sa, "c1", OURS, REFUSED)
        self.assertEqual(3, len(self.log.events("c1")))

    @fakes.seeded
    @hypothesis.given(strategies.lists(strategies.text()))
    def test_unknown_lines_leave_no_trace(self, texts):
        for dialect in (charon_log, pluto_log):
            log = ike_events.EventLog(dialect.RULES)
            log.begin_pass([self.first], str)
            for text in texts:
                self.assertFalse(log.read(ike_events.Line("1", "c1", text)))
            self.assertEqual((), log.events("c1"))
