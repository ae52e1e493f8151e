"""What the manager does in the same way with each of the three backends."""

import dataclasses
import unittest
from unittest import mock

import hypothesis
from hypothesis import strategies
from oslo_privsep import daemon as privsep

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent.daemons import _backend
from neutron_vpnaas.agent.daemons.strongswan.vici import charon
from neutron_vpnaas.privileged import ipsec
from tests.unit.agent import fakes
from tests.unit.agent.daemons import case
from tests.unit.agent.daemons.case import ROUTER

A, B = case.connection("a"), case.connection("b", 1)
# It is another site with the peer_id of A, and has another key.
RIVAL = case.connection("b", 1, psk="another", peer_id="172.24.4.100")


def ranked(connection, rank):
    auth = dataclasses.replace(connection.auth, rank=rank)
    return dataclasses.replace(connection, auth=auth)


class _Changes:
    def test_a_change_touches_only_its_connection(self):
        self.assertEqual({"a", "b"}, self.settle(A, B).up)
        kept, old = self.daemon.sas("a"), self.daemon.sas("b")
        self.apply(A, case.connection("b", 1, psk="new"))
        self.assertTrue(self.daemon.sas("b"))
        self.assertFalse(old & self.daemon.sas("b"))
        self.assertEqual({"a"}, self.apply(A).up)
        self.assertEqual({"a"}, self.daemon.loaded())
        self.assertEqual(kept, self.daemon.children.keys())
        self.assertEqual(1, self.daemon.launches)

    def test_new_agent_adopts_the_daemon_and_its_sas(self):
        self.settle(A)
        sas = self.daemon.sas("a")
        self.start_agent()
        self.assertEqual({ROUTER}, self.manager.existing())
        self.assertEqual({"a"}, self.manager.observe(ROUTER))
        self.assertEqual({"a"}, self.apply(A).up)
        self.assertEqual(
            (1, sas), (self.daemon.launches, self.daemon.sas("a"))
        )

    def test_what_cannot_run_is_refused_alone(self):
        both = case.connection("c", 2, ipsec={"transform_protocol": "ah-esp"})
        self.daemon.rejected = {"b"}
        outcome = self.settle(A, B, both)
        self.assertEqual({"b", "c"}, outcome.refused.keys())
        self.assertEqual(({"a"}, 1), (outcome.up, self.daemon.attempts))
        self.daemon.rejected = set()
        self.skip(301)
        self.assertEqual({"a", "b"}, self.settle(A, B, both).up)

    def test_lower_rank_displaces_a_loaded_connection(self):
        self.settle(ranked(A, 2))
        outcome = self.settle(ranked(A, 2), ranked(RIVAL, 1))
        self.assertIn("b has the same peer_id", outcome.refused["a"])
        self.assertEqual(({"b"}, set()), (outcome.up, self.daemon.sas("a")))
        outcome = self.settle(ranked(A, 2), ranked(RIVAL, 3))
        self.assertEqual(({"a"}, {"a"}), (outcome.up, self.daemon.loaded()))

    def test_without_ranks_the_loaded_connection_wins(self):
        self.settle(RIVAL)
        self.start_agent()
        self.assertEqual({"a"}, self.apply(A, RIVAL).refused.keys())

    def test_reset_replaces_the_sas_of_one_connection_once(self):
        self.settle(A, B)
        kept, old = self.daemon.sas("a"), self.daemon.sas("b")
        self.manager.reset(ROUTER, "b")
        self.settle(A, B)
        new = self.daemon.sas("b")
        self.assertTrue(new and not new & old)
        self.apply(A, B)
        self.assertEqual(kept | new, self.daemon.children.keys())
        (event,) = self.manager.inspect(ROUTER, B).events
        self.assertIn("reset through the API", event.text)

    def test_reset_spares_a_connection_to_the_same_peer(self):
        sibling = case.connection("b", peer_cidrs=["10.99.0.0/24"])
        self.settle(A, sibling)
        kept, old = self.daemon.sas("a"), self.daemon.sas("b")
        self.manager.reset(ROUTER, "b")
        self.apply(A, sibling)
        self.assertEqual(kept, self.daemon.sas("a"))
        self.assertFalse(old & self.daemon.sas("b"))

    def test_keep_only_ends_the_others_and_starts_nothing(self):
        sibling = case.connection("c", peer_cidrs=["10.99.0.0/24"])
        self.settle(A, B, sibling)
        kept = self.daemon.sas("a")
        self.start_agent()
        self.manager.keep_only(ROUTER, [A, case.connection("d", 3)], True)
        self.assertEqual({"a"}, self.daemon.loaded())
        self.assertEqual(kept, self.daemon.children.keys())
        self.assertEqual({"a", "b", "c"}, self.settle(A, B, sibling).up)

    def test_inspection_has_the_connections_own_sas(self):
        self.assertIsNone(self.manager.inspect(ROUTER, A).ike)
        self.settle(A, B)
        found = self.manager.inspect(ROUTER, A)
        (child,) = found.children
        self.assertEqual((900, 300), (found.ike.next_rekey, child.next_rekey))
        self.assertEqual((7, 9, 1, 2), dataclasses.astuple(child.traffic))


class _Initiation:
    def test_attempts_back_off_until_the_connection_changes(self):
        self.daemon.peer_listens = False
        waits = []
        for attempts in range(1, 9):
            waits.append(self.settle(A).look_again)
            self.assertEqual(attempts, self.daemon.attempts)
            self.skip(waits[-1] + 0.001)
        self.assertAlmostEqual(2 * waits[0], waits[1])
        self.assertAlmostEqual(30, waits[-1])
        self.apply(A)
        self.apply(case.connection("a", psk="new"))
        self.assertEqual(10, self.daemon.attempts)

    def test_responder_and_unreachable_router_do_not_initiate(self):
        self.apply(A, reachable=False)
        self.apply(case.connection("a", initiator="response-only"))
        self.assertEqual(
            ({"a"}, 0), (self.daemon.loaded(), self.daemon.attempts)
        )


class _Process:
    def test_early_start_loads_nothing_and_is_not_repeated(self):
        for _ in range(2):
            with self.manager.starting(ROUTER, case.NAMESPACE):
                self.assertEqual(set(), self.manager.observe(ROUTER))
            self.assertEqual(self.kind == "vici", self.daemon.is_running)
            self.assertEqual(set(), self.daemon.loaded())
        self.assertEqual({"a"}, self.settle(A).up)
        self.assertEqual(1, self.daemon.launches)

    def hang(self):
        self.daemon.is_hung = True
        with (
            mock.patch.object(charon, "TIMEOUT", 0.01),
            self.assertRaisesRegex(protocols.Failure, "does not answer"),
        ):
            self.apply(A)

    def test_dead_daemon_is_replaced_and_initiates_at_once(self):
        self.settle(A)
        self.daemon.stop()
        self.assertEqual(frozenset(), self.manager.observe(ROUTER))
        with self.assertRaisesRegex(protocols.Failure, "keeps dying"):
            self.apply(A)
        self.skip(0.3)
        self.assertEqual({"a"}, self.settle(A).up)
        self.assertEqual(0 if self.kind == "vici" else 2, self.mends)

    def test_daemon_is_replaced_after_two_misses_in_a_row(self):
        self.settle(A)
        self.skip(60)
        self.hang()
        self.daemon.is_hung = False
        self.apply(A)
        self.hang()
        self.assertEqual(1, self.daemon.launches)
        self.patch(charon, TIMEOUT=0.01)
        self.patch(ipsec, launch=self.launch_with_patience)
        self.assertEqual({"a"}, self.settle(A).up)
        self.assertEqual(2, self.daemon.launches)

    def launch_with_patience(self, *arguments):
        charon.TIMEOUT = 30
        self.daemon.launch()

    def test_new_namespace_gets_a_new_daemon(self):
        self.settle(A)
        (self.scratch / "new").touch()
        (self.scratch / "new").replace(self.scratch / case.NAMESPACE)
        self.skip(1)
        self.assertEqual({"a"}, self.settle(A).up)
        self.assertEqual(2, self.daemon.launches)

    def test_reworded_comment_restarts_nothing(self):
        self.settle(A)
        stamp = self.folder / "started-with"
        stamp.write_text(f"# Other words.\n\n{stamp.read_text()}")
        self.start_agent()
        self.apply(A)
        self.assertEqual(1, self.daemon.launches)
        stamp.write_text(f"another = setting\n{stamp.read_text()}")
        self.start_agent()
        self.apply(A)
        self.assertEqual(2, self.daemon.launches)

    def test_keep_only_stops_a_hung_daemon_only_with_force(self):
        self.settle(A, B)
        self.daemon.is_hung, self.flushes = True, 0
        self.patch(charon, TIMEOUT=0.01)
        self.manager.keep_only(ROUTER, [A], force=False)
        self.assertTrue(self.daemon.is_running)
        with self.assertLogs(level="WARNING"):
            self.manager.keep_only(ROUTER, [A], force=True)
        self.assertEqual((False, 1), (self.daemon.is_running, self.flushes))

    def test_stop_leaves_nothing(self):
        self.settle(A)
        self.manager.stop(ROUTER)
        self.assertFalse(self.daemon.is_running)
        self.assertEqual(set(), self.manager.existing())
        self.assertEqual({"a"}, self.settle(A).up)

    def test_host_check_logs_any_error_once_and_is_repeated(self):
        for self.esp_error, words in (
            (privsep.FailedToDropPrivileges("sudo"), "check root_helper"),
            (RuntimeError("a bug"), "a bug"),
            (privileged.Error("no esp4"), "cannot do ESP"),
        ):
            with self.assertLogs(level="ERROR") as logs:
                self.start_agent()
                self.assertFalse(self.manager.is_usable())
            (line,) = logs.output
            self.assertRegex(line, f"No tunnel can run: .*{words}")
        with self.assertRaisesRegex(protocols.Failure, "cannot do ESP"):
            self.apply(A)
        self.esp_error = None
        self.assertTrue(self.manager.is_usable())
        self.assertEqual({"a"}, self.settle(A).up)

    def test_error_of_privsep_is_a_failure(self):
        error = privsep.FailedToDropPrivileges("sudo")
        self.patch(ipsec, stop_daemon=mock.Mock(side_effect=error))
        for action in (
            lambda: self.apply(A),
            lambda: self.manager.stop(ROUTER),
        ):
            with self.assertRaisesRegex(protocols.Failure, "root_helper"):
                action()


class ViciTest(_Changes, _Initiation, _Process, case.HostTestCase):
    kind = "vici"


class StrokeTest(_Changes, _Initiation, _Process, case.HostTestCase):
    kind = "stroke"


class LibreswanTest(_Changes, _Initiation, _Process, case.HostTestCase):
    kind = "libreswan"


@dataclasses.dataclass
class Rendered:
    connection: object
    digests: _backend.Digests


_NAMES = strategies.frozensets(strategies.sampled_from("xy"), min_size=1)
_STATES = strategies.dictionaries(
    strategies.sampled_from("abc"),
    strategies.builds(_backend.Digests, _NAMES, _NAMES),
)


class DiffTest(unittest.TestCase):
    @fakes.seeded
    @hypothesis.given(_STATES, _STATES)
    def test_each_digest_has_only_its_own_effect(self, new, old):
        wanted = [Rendered(fakes.connection(k), v) for k, v in new.items()]
        changes = _backend.diff(wanted, old)
        for id_ in "abc":
            was, now = old.get(id_), new.get(id_)
            loses_sas = was and (not now or was.sas - now.sas)
            is_new = now and (not was or was.config != now.config)
            self.assertEqual(bool(loses_sas), id_ in changes.outdated)
            self.assertEqual(bool(is_new), id_ in changes.load)
