"""Old SAs, rotated keys and twins, through the manager."""

import dataclasses
import ipaddress
import time

from neutron_vpnaas.agent.daemons import _key_turns
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons.strongswan.vici import _usage
from neutron_vpnaas.model.reasons import Cause
from tests.functional.kernel import tunnels
from tests.unit.agent.daemons import case
from tests.unit.agent.daemons.case import ROUTER

# The Unix time at the start of each test.
EPOCH = 1_800_000_000
HOUR = 3600
A = case.connection("a")
WEAKER = case.connection("a", ike={"encryption_algorithm": "aes-128"})
ROTATED = case.connection(
    "a",
    psk="new",
    previous_psk=tunnels.KEY,
    previous_psk_expires_at=EPOCH + 600,
)
TWO = case.connection("a", peer_cidrs=["10.8.0.0/24", "10.9.0.0/24"])
SECOND_PAIR = tuple(map(ipaddress.ip_network, ("10.1.0.0/24", "10.9.0.0/24")))
WRONG_KEY = "tried 1 shared key for 'a' - 'b', but MAC mismatched"


class _TestCase(case.HostTestCase):
    def setUp(self):
        super().setUp()
        self.patch(time, time=lambda: EPOCH + self.skipped)


class ViciTest(_TestCase):
    kind = "vici"

    def setUp(self):
        super().setUp()
        self.daemon.peer_keys = {tunnels.KEY}

    def run_for(self, seconds, *connections):
        for _ in range(seconds):
            self.settle(*connections)
            self.skip(1)
        return self.settle(*connections)

    def test_old_sa_ends_only_after_its_checked_successor(self):
        self.settle(A)
        old = self.daemon.sas("a")
        self.daemon.peer_rekeys = False
        self.assertIn("a", self.run_for(2, WEAKER).pending)
        self.assertLess(old, self.daemon.sas("a"))
        self.daemon.peer_rekeys = True
        self.daemon.rekey(max(self.daemon.children))
        outcome = self.run_for(1, WEAKER)
        self.assertEqual(({"a"}, {}), (outcome.up, outcome.pending))
        self.assertEqual(1, len(self.daemon.ike_sas))
        self.assertFalse(old & self.daemon.sas("a"))

    def test_refused_change_has_one_deadline_whatever_restarts(self):
        self.settle(A)
        self.daemon.peer_listens = False
        longer = case.connection("a", ike={"lifetime_value": 7200})
        for wanted in (WEAKER, longer):
            outcome = self.settle(wanted)
            self.assertEqual({"a"}, outcome.up)
            self.assertEqual({"a": EPOCH + HOUR}, outcome.pending)
            self.skip(HOUR / 2)
            self.start_agent()
        self.assertFalse(self.settle(longer).up)
        self.assertEqual({}, self.daemon.ike_sas)

    def test_undone_change_keeps_the_sa(self):
        self.settle(A)
        old, self.daemon.peer_listens = self.daemon.sas("a"), False
        self.settle(WEAKER)
        self.skip(HOUR - 1)
        self.assertEqual({}, self.run_for(2, A).pending)
        self.assertEqual(old, self.daemon.sas("a"))

    def test_what_takes_access_away_ends_the_sa_at_once(self):
        for fields in (
            {"psk": "new"},
            {"peer_id": "other"},
            {"local_id": "other"},
            {"peer_address": "172.24.4.99"},
            {"peer_cidrs": ["10.9.0.0/24"]},
        ):
            self.daemon.peer_listens = True
            self.assertEqual({"a"}, self.run_for(2, A).up)
            self.daemon.peer_listens = False
            self.apply(case.connection("a", **fields))
            self.assertEqual({}, self.daemon.children, fields)

    def test_old_sa_that_the_record_lacks_is_ended(self):
        self.settle(A)
        (self.folder / "sas.json").write_text('{"conns": 1')
        self.daemon.peer_listens = False
        self.start_agent()
        with self.assertLogs(level="WARNING"):
            self.assertFalse(self.settle(WEAKER).up)

    def test_wide_sa_stays_without_its_removed_pair_for_an_hour(self):
        self.settle(TWO)
        wide = self.daemon.sas("a")
        outcome = self.run_for(2, A)
        self.assertEqual(({"a"}, {}), (outcome.up, outcome.pending))
        self.start_agent()
        self.assertEqual([SECOND_PAIR], self.manager.revoked(ROUTER))
        self.assertEqual(wide, self.daemon.sas("a"))
        self.skip(HOUR)
        self.assertEqual({"a"}, self.settle(A).up)
        self.assertLess(wide, self.daemon.sas("a"))
        self.run_for(2, A)
        self.assertFalse(wide & self.daemon.sas("a"))
        self.assertEqual([], self.manager.revoked(ROUTER))

    def test_wide_sa_ends_if_another_connection_needs_its_pair(self):
        self.settle(TWO)
        wide = self.daemon.sas("a")
        self.apply(A, case.connection("b", 1, peer_cidrs=["10.9.0.0/16"]))
        self.assertFalse(wide & self.daemon.sas("a"))
        self.assertEqual([], self.manager.revoked(ROUTER))

    def test_wide_sa_is_offered_again_if_an_added_pair_displaces_it(self):
        self.settle(A)
        (first,) = self.daemon.children
        self.run_for(1, TWO)
        del self.daemon.children[first]
        self.run_for(2, TWO)
        selectors = [
            each.selectors[1] for each in self.daemon.children.values()
        ]
        self.assertEqual([1, 2], list(map(len, selectors)))

    def test_rotation_keeps_the_sa_until_the_new_key_works(self):
        self.settle(A)
        old = self.daemon.sas("a")
        outcome = self.run_for(20, ROTATED)
        self.assertEqual({"a": EPOCH + 600}, outcome.pending)
        self.assertEqual(old, self.daemon.sas("a"))
        self.daemon.peer_keys = {"new"}
        outcome = self.run_for(20, ROTATED)
        self.assertEqual(({"a"}, {}), (outcome.up, outcome.pending))
        self.assertFalse(old & self.daemon.sas("a"))
        self.daemon.peer_keys = {tunnels.KEY}
        self.manager.reset(ROUTER, "a")
        self.settle(ROTATED)
        self.hear(WRONG_KEY)
        self.assertFalse(self.run_for(5, ROTATED).up)

    def test_call_with_the_new_key_gives_it_the_turn_beside_the_old_sa(self):
        self.settle(A)
        self.run_for(int(_key_turns.ATTEMPT) + 1, ROTATED)
        for _ in range(5):
            if "new" in self.daemon.keys.values():
                self.run_for(1, ROTATED)
        self.hear(WRONG_KEY)
        for _ in range(int(_key_turns.NEXT_CALL) - 1):
            self.assertEqual({"a"}, self.settle(ROTATED).up)
            self.assertEqual(["new"], list(self.daemon.keys.values()))
            self.skip(1)

    def test_previous_key_ends_with_its_time(self):
        self.settle(A)
        self.skip(590)
        self.assertLessEqual(self.settle(ROTATED).look_again, 10)
        self.skip(10)
        self.assertFalse(self.settle(ROTATED).up)
        self.assertEqual(["new"], list(self.daemon.keys.values()))

    def hear(self, text):
        (name,) = self.daemon.sections
        events = self.manager._routers[ROUTER].events
        events.read(ike_events.Line("99", name, text))

    def test_dynamic_peer_that_calls_with_the_other_key_gets_it(self):
        def dynamic(**fields):
            return case.connection("a", peer_address="0.0.0.0", **fields)

        rotated = dynamic(
            psk="new",
            previous_psk=tunnels.KEY,
            previous_psk_expires_at=EPOCH + 600,
        )
        self.settle(dynamic())
        for key in (tunnels.KEY, "new", tunnels.KEY):
            self.run_for(int(_key_turns.NEXT_CALL) + 1, rotated)
            self.assertEqual([key], list(self.daemon.keys.values()))
            self.hear(WRONG_KEY)

    def test_twin_with_a_wrong_key_has_it_loaded_only_for_its_attempts(self):
        self.settle(A)
        old, twin = self.daemon.sas("a"), case.connection("b", psk="wrong")
        self.assertEqual({"a"}, self.settle(A, twin).up)
        self.assertEqual(["wrong"], list(self.daemon.keys.values()))
        self.hear("initiating IKE_SA b[99] to 172.24.4.100")
        self.hear("received AUTHENTICATION_FAILED notify error")
        outcome = self.settle(A, twin)
        self.assertEqual([tunnels.KEY], list(self.daemon.keys.values()))
        self.assertEqual({"b": Cause.KEY_OR_IDENTITY}, outcome.causes)
        self.assertEqual(old, self.daemon.sas("a"))
        self.daemon.peer_keys = {"wrong"}
        self.assertEqual({"a", "b"}, self.run_for(5, A, twin).up)

    def test_silent_twin_never_keeps_the_turn_and_is_soon_tried_rarely(self):
        self.settle(A)
        twin = case.connection("b", psk="wrong", peer_address="172.24.4.99")
        self.assertEqual({}, self.settle(A, twin).causes)
        self.manager.reset(ROUTER, "a")
        self.assertEqual({"a"}, self.run_for(10, A, twin).up)
        self.skip(_key_turns.TWIN_PATIENCE)
        self.run_for(10, A, twin)
        for _ in range(10):
            self.skip(20)
            self.settle(A, twin)
            self.assertEqual([tunnels.KEY], list(self.daemon.keys.values()))

    def test_rotation_stays_pending_beside_a_twin_with_the_old_key(self):
        twin = case.connection("b", mtu=1400)
        self.settle(A, twin)
        for _ in range(8):
            self.assertEqual({"a"}, self.apply(ROTATED, twin).pending.keys())
            self.skip(1)

    def test_old_sa_that_is_slow_to_close_causes_no_busy_loop(self):
        self.settle(A)
        self.daemon.peer_listens = False
        edited = case.connection("a", ipsec={"pfs": "group15"})
        self.settle(edited)
        self.skip(HOUR + 1)
        self.assertGreater(self.apply(edited).look_again, 0)

    def test_pair_that_an_old_ike_sa_still_knows_stays_closed(self):
        self.settle(A)
        self.run_for(1, TWO)
        self.daemon.peer_listens = False
        self.settle(WEAKER)
        self.assertEqual([SECOND_PAIR], self.manager.revoked(ROUTER))
        self.daemon.peer_listens = True
        self.run_for(5, WEAKER)
        self.assertEqual([], self.manager.revoked(ROUTER))

    def test_twin_inherits_the_sa(self):
        self.settle(A)
        twin = case.connection("b", mtu=1400)
        self.assertEqual({"a", "b"}, self.settle(A, twin).up)
        old = dict(self.daemon.children)
        self.manager.keep_only(ROUTER, [twin], force=True)
        self.skip(HOUR + _usage.REPLACEMENT)
        self.assertEqual({"b"}, self.settle(twin).up)
        self.assertEqual(old, self.daemon.children)
        self.assertEqual(1, len(self.manager.inspect(ROUTER, twin).children))

    def test_conn_of_an_earlier_release_gets_no_new_setting(self):
        self.settle(A)
        ((name, conn),) = self.daemon.sections.items()
        self.assertEqual(name.encode(), conn["local"].pop("aaa_id"))
        self.start_agent()
        self.settle(TWO)
        self.assertNotIn("aaa_id", self.daemon.sections[name]["local"])


class _WithFiles:
    def test_old_key_stays_in_use_while_it_works(self):
        self.settle(A)
        old = self.daemon.sas("a")
        self.skip(60)
        self.assertEqual({"a": EPOCH + 600}, self.settle(ROTATED).pending)
        self.assertEqual(old, self.daemon.sas("a"))
        self.skip(540)
        self.assertEqual({}, self.settle(ROTATED).pending)
        self.assertFalse(old & self.daemon.sas("a"))

    def test_twin_waits_for_its_original_to_go(self):
        self.settle(A)
        twins = case.connection("b", mtu=1400), case.connection("c", psk="new")
        outcome = self.settle(A, *twins)
        self.assertEqual(
            ({"a", "b"}, {"a"}), (outcome.up, self.daemon.loaded())
        )
        self.assertEqual({"c": Cause.OTHER_KEY}, outcome.causes)
        self.assertEqual({"b"}, self.settle(twins[0]).up)
        self.assertEqual({"b"}, self.daemon.loaded())

    def test_twin_that_is_not_loaded_is_pending_with_its_original(self):
        self.settle(A)
        twin = dataclasses.replace(ROTATED, id="b")
        self.assertEqual({"a", "b"}, self.settle(ROTATED, twin).pending.keys())

    def test_template_must_take_additional_proposals(self):
        template = self.scratch / "conf.j2"
        template.write_text(
            "{% for c in vpnservice.ipsec_site_connections %}"
            "conn {{ c.id }}\n{% endfor %}"
        )
        group = {"stroke": "strongswan"}.get(self.kind, self.kind)
        self.start_agent(**{group: {"ipsec_config_template": str(template)}})
        more = {
            "encryption_algorithm": "aes-128",
            "auth_algorithm": "sha256",
            "pfs": "group14",
        }
        both = case.connection("a", ike={"additional_proposals": [more]})
        self.assertIn("additional_proposals", self.apply(both).refused["a"])


class StrokeTest(_WithFiles, _TestCase):
    kind = "stroke"


class LibreswanTest(_WithFiles, _TestCase):
    kind = "libreswan"
