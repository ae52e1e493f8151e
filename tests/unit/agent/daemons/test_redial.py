"""When a response-only connection initiates, with each of the backends."""

from neutron_vpnaas.agent.daemons import _pfs_check
from tests.unit.agent.daemons import case
from tests.unit.agent.daemons.case import ROUTER

A = case.connection("a", initiator="response-only")
B = case.connection("b", 1, initiator="response-only")


class _Redial:
    def arrive(self):
        self.apply(A, B, were_active="a")
        return self.apply(A, B, were_active="a")

    def up_after_the_rekey(self):
        self.settle(A, B)
        self.skip(_pfs_check.HEAD_START)
        return self.settle(A, B).up

    def test_only_the_one_that_was_active_calls_once_its_ports_are_here(self):
        self.apply(A, B, reachable=False, were_active="a")
        self.skip(60)
        self.assertEqual(0, self.daemon.attempts)
        self.assertEqual({"a"}, self.up_after_the_rekey())

    def test_word_of_the_status_may_follow_the_daemons_start(self):
        self.apply(A, B)
        self.skip(2)
        self.arrive()
        self.assertEqual({"a"}, self.up_after_the_rekey())

    def test_it_gives_up_after_ten_seconds(self):
        self.daemon.peer_listens = False
        while (wait := self.arrive().look_again) is not None:
            self.skip(wait + 0.001)
            self.assertLess(self.skipped, 13)
        attempts = self.daemon.attempts
        self.assertGreater(attempts, 1)
        self.skip(60)
        self.arrive()
        self.assertEqual(attempts, self.daemon.attempts)

    def test_it_does_not_call_a_peer_that_has_closed_the_tunnel(self):
        self.arrive()
        self.daemon.end_children(lambda child: True)
        for _ in range(4):
            self.skip(2)
            self.assertEqual(frozenset(), self.arrive().up)

    def test_it_calls_after_a_crash_of_the_daemon(self):
        self.arrive()
        self.skip(60)
        self.daemon.stop()
        self.assertEqual({"a"}, self.up_after_the_rekey())

    def test_adopted_daemon_calls_nobody(self):
        self.apply(A, B)
        self.start_agent()
        self.arrive()
        self.assertEqual(0, self.daemon.attempts)

    def test_renewal_replaces_the_sas(self):
        self.arrive()
        self.skip(60)
        old = self.daemon.sas("a")
        self.manager.renew(ROUTER, "a")
        self.assertEqual({"a"}, self.up_after_the_rekey())
        self.assertFalse(old & self.daemon.sas("a"))

    def test_option_turns_it_off(self):
        self.start_agent(ipsec={"response_only_reconnect": False})
        self.arrive()
        self.assertEqual(0, self.daemon.attempts)


class ViciTest(_Redial, case.HostTestCase):
    kind = "vici"


class StrokeTest(_Redial, case.HostTestCase):
    kind = "stroke"


class LibreswanTest(_Redial, case.HostTestCase):
    kind = "libreswan"
