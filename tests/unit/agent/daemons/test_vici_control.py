"""What only the VICI backend does."""

import dataclasses
import itertools
import socket
import threading
import time
from unittest import mock

from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons.files import logwatch
from neutron_vpnaas.agent.daemons.strongswan.vici import _listing
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces
from tests.unit.agent import fakes
from tests.unit.agent.daemons import case
from tests.unit.agent.daemons.case import ROUTER

A = case.connection("a")


def wait_until(test):
    deadline = time.time() + 30
    while not test():
        assert time.time() < deadline, "it did not happen"
        time.sleep(0.005)


class ViciTest(case.HostTestCase):
    kind = "vici"

    def test_outdated_ike_sa_and_key_are_removed(self):
        self.settle(A)
        (old,) = self.daemon.ike_sas
        outcome = self.apply(case.connection("a", psk="new"))
        self.assertNotIn(old, self.daemon.ike_sas)
        self.assertEqual(["new"], list(self.daemon.keys.values()))
        self.assertTrue(outcome.may_have_old_sas)

    def test_added_subnet_keeps_the_other_sas_and_wins_a_clash(self):
        narrow = case.connection("b")
        cidrs = [*map(str, narrow.traffic.peer), "10.99.0.0/24"]
        self.settle(narrow)
        sas = self.daemon.sas("b")
        rival = case.connection("a", 1, psk="another", peer_id="172.24.4.100")
        outcome = self.apply(rival, case.connection("b", peer_cidrs=cidrs))
        self.assertEqual({"a"}, outcome.refused.keys())
        self.assertEqual(sas, self.daemon.sas("b"))

    def test_new_setting_is_loaded_once_and_renames_nothing(self):
        def extended(make):
            return lambda *arguments: {**make(*arguments), "new": "yes"}

        self.settle(A)
        sas = dict(self.daemon.children)
        self.patch(
            strongswan_config,
            _ike=extended(strongswan_config._ike),
            _child=extended(strongswan_config._child),
        )
        self.start_agent()
        self.settle(A)
        self.assertEqual(sas, self.daemon.children)
        (conn,) = self.daemon.sections.values()
        self.assertEqual(b"yes", conn["new"])
        self.assertEqual(2, self.daemon.commands.count("load-conn"))

    def test_quiet_pass_renders_nothing_and_starts_no_process(self):
        self.settle(A)
        self.patch(strongswan_config, render=None, combine=None)
        self.patch(namespaces, run=None)
        self.patch(ipsec, has_daemon=None)
        self.assertEqual({"a"}, self.idle().up)

    def idle(self):
        """Make passes until one has only compared charon's fingerprint."""
        outcomes = [self.settle(A)]

        def is_quiet():
            self.daemon.commands.clear()
            self.daemon.seconds += 333
            outcomes.append(self.apply(A))
            return outcomes[-1] is outcomes[-2]

        wait_until(is_quiet)
        self.assertEqual(
            ["get-conns", "get-shared", "list-sas"], self.daemon.commands
        )
        return outcomes[-1]

    def test_what_charon_has_lost_is_loaded_again(self):
        for name in ("keys", "sections"):
            self.idle()
            getattr(self.daemon, name).clear()
            self.apply(A)
            self.assertEqual(1, len(getattr(self.daemon, name)))

    def test_idle_router_notices_traffic_and_a_lost_sa_without_an_event(self):
        self.idle()
        before = self.manager.usage(ROUTER)["a"].traffic.packets_in
        self.daemon.packets += 3
        self.apply(A)
        after = self.manager.usage(ROUTER)["a"].traffic.packets_in
        self.assertEqual(3, after - before)
        self.idle()
        self.daemon.children.clear()
        self.assertEqual(set(), self.apply(A).up)

    def test_burst_on_many_idle_sas_is_counted_although_no_more_follows(self):
        self.patch(_listing, FEW_CHILDREN=0)
        self.manager.backend.relist_after = 0.3

        def packets():
            self.apply(A)
            return self.manager.usage(ROUTER)["a"].traffic.packets_in

        self.idle()
        # These whole passes find the SAs idle, so their listing is kept.
        for reachable in (False, True):
            self.apply(A, reachable=reachable)
        before = self.manager.usage(ROUTER)["a"].traffic.packets_in
        self.daemon.packets += 3
        wait_until(lambda: packets() >= before + 3)

    def test_idle_router_puts_its_lost_salt_back(self):
        self.idle()
        salt = (self.folder / "salt").read_bytes()
        (self.folder / "salt").unlink()
        self.apply(A)
        self.assertEqual(salt, (self.folder / "salt").read_bytes())

    def test_idle_router_takes_a_reset_and_an_edit(self):
        self.idle()
        old = self.daemon.sas("a")
        self.manager.reset(ROUTER, "a")
        self.apply(A)
        self.assertFalse(old & self.daemon.sas("a"))
        self.idle()
        self.apply(case.connection("a", psk="new"))
        self.assertEqual(["new"], list(self.daemon.keys.values()))

    def test_connection_that_overflows_the_message_is_refused_alone(self):
        def large(number):
            cidrs = (f"10.{10 + number}.{n}.0/24" for n in range(255))
            return fakes.connection(
                f"{number:036}",
                fakes.end("192.0.2.1", *(f"10.1.{n}.0/24" for n in range(4))),
                fakes.end("192.0.2.2", *cidrs),
                initiates=False,
            )

        new, *running = map(large, range(3))
        self.assertEqual({}, self.apply(*running).refused)
        self.assertEqual({new.id}, self.apply(new, *running).refused.keys())
        self.assertEqual({each.id for each in running}, self.daemon.loaded())

    def test_refused_key_fails_only_its_connection(self):
        outcome = self.settle(A, case.connection("b", 1, psk="bad key"))
        self.assertRegex(outcome.refused["b"], "charon said: .*no such key")
        self.assertEqual({"a"}, outcome.up)

    def test_silent_ikev2_peer_is_given_up_after_its_timeout(self):
        dpd = dataclasses.replace(A.dpd, interval=2, timeout=9)
        watched = dataclasses.replace(A, dpd=dpd)
        self.assertEqual(2, self.settle(watched).look_again)
        self.daemon.tasks = ["IKE_DPD"]
        for seconds, sas in ((0, 1), (6.9, 1), (0.2, 0)):
            self.skip(seconds)
            self.apply(watched)
            self.assertEqual(sas, len(self.daemon.ike_sas))

    def fail_attempt(self, refusal):
        """Have charon log that the peer refuses its first IKE SA."""
        wait_until(self.daemon.has_listener)
        (name,) = self.daemon.sections
        fields = {"ikesa-name": name, "ikesa-uniqueid": 1, "group": "IKE"}
        began = time.time()
        for text in (f"initiating IKE_SA {name}", f"received {refusal}"):
            self.daemon.raise_event("log", msg=text, **fields)

        def has_both():
            events = self.manager.inspect(ROUTER, A).events
            return sum(event.time >= began for event in events) == 2

        wait_until(has_both)

    def test_log_gives_the_cause_until_the_tunnel_is_up(self):
        self.daemon.peer_listens = False
        self.apply(A)
        self.fail_attempt("TS_UNACCEPTABLE")
        self.assertEqual({"a": Cause.SUBNETS}, self.apply(A).causes)
        self.daemon.peer_listens = True
        self.skip(1)
        self.assertEqual({}, self.settle(A).causes)

    def test_new_charon_may_reuse_the_number_of_a_failed_sa(self):
        self.daemon.peer_listens = False
        self.apply(A)
        self.fail_attempt("TS_UNACCEPTABLE")
        self.daemon.stop()
        self.skip(1)
        self.apply(A)
        self.fail_attempt("AUTHENTICATION_FAILED")
        self.assertEqual({"a": Cause.KEY_OR_IDENTITY}, self.apply(A).causes)

    def test_peers_are_told_before_a_stop(self):
        self.settle(A)
        self.manager.stop(ROUTER)
        self.assertLess({"unload-conn", "terminate"}, {*self.daemon.commands})

    def test_hung_charon_is_asked_nothing_more(self):
        self.settle(A)
        self.daemon.is_hung = True
        with (
            mock.patch.object(charon, "TIMEOUT", 0.01),
            self.assertRaises(protocols.Failure),
        ):
            self.apply(A)
        self.daemon.is_hung, self.daemon.commands = False, []
        self.manager.observe(ROUTER)
        self.manager.stop(ROUTER)
        self.assertEqual([], self.daemon.commands)

    def test_detailed_log_is_emptied_at_its_limit(self):
        self.follows_logs = True
        self.start_agent(ipsec={"enable_detailed_logging": True})
        self.apply(A)
        log = self.folder / "log/charon.log"
        with log.open("ab") as file:
            file.write(b"x" * logwatch.MAX_LOG_BYTES + b"\nthe last line\n")
        wait_until(lambda: not log.stat().st_size)
        self.assertEqual(1, self.daemon.launches)

    def assert_times_out(self, reply):
        """The server sends the chunks of `reply`, and then stays silent."""
        server = self.enterContext(socket.socket(socket.AF_UNIX))
        server.bind(str(self.scratch / "socket"))
        server.listen()
        session = charon.Charon(self.scratch / "socket")
        self.addCleanup(session.close)
        client = self.enterContext(server.accept()[0])
        errors = []

        def ask():
            try:
                session.sas()
            except Exception as error:
                errors.append(type(error))

        asking = threading.Thread(target=ask, daemon=True)
        # The first frame confirms the registration, and the second is cut off.
        client.sendall(b"\0\0\0\1\5" + b"\0\1\0\0\7")
        asking.start()
        for chunk in reply:
            asking.join(0.005)
            if errors:
                break
            client.sendall(chunk)
        asking.join(5)
        self.assertEqual([TimeoutError], errors)

    def test_reply_that_stops_halfway_times_out(self):
        self.patch(charon, TIMEOUT=0.01)
        self.assert_times_out([])

    def test_reply_that_never_ends_times_out(self):
        def trickle():
            for chunk in itertools.repeat(b"x", 2000):
                self.skip(4)
                yield chunk

        self.assert_times_out(trickle())
