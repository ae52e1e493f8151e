"""The check of PFS, shared IKE SAs and narrowing, through the manager."""

import dataclasses

from neutron_vpnaas.agent.daemons import _pfs_check
from neutron_vpnaas.agent.daemons import ike_events
from neutron_vpnaas.agent.daemons.libreswan import pluto_status
from neutron_vpnaas.agent.daemons.strongswan.vici import _sharing
from neutron_vpnaas.model.reasons import Cause
from neutron_vpnaas.privileged import pluto
from tests.unit.agent.daemons import case
from tests.unit.agent.daemons.case import ROUTER

A = case.connection("a")
STRICTER = case.connection("b", dpd_interval=5, peer_cidrs=["10.99.0.0/24"])
V1 = {"ike_version": "v1"}


class _PfsCheck:
    # What the daemon logs when the peer refuses a rekey.
    refusal = "received NO_PROPOSAL_CHOSEN notify"

    def log(self, text):
        (child,) = self.daemon.children.values()
        events = self.manager._routers[ROUTER].events
        events.read(ike_events.Line("1", child.name, text))

    def test_tunnel_is_up_only_after_its_one_rekey(self):
        self.apply(A)
        first = self.daemon.sas("a")
        self.assertFalse(self.apply(A).up)
        second = self.daemon.sas("a")
        self.assertNotEqual(first, second)
        self.assertEqual({"a"}, self.settle(A).up)
        self.assertEqual(second, self.daemon.sas("a"))

    def test_refused_rekey_ends_the_sa_and_spares_the_ike_sa(self):
        self.daemon.peer_rekeys = False
        self.settle(A)
        self.log(self.refusal)
        outcome = self.apply(A)
        self.assertEqual(
            (set(), {"a": Cause.PFS}), (outcome.up, outcome.causes)
        )
        self.assertEqual(
            (set(), 1), (self.daemon.sas("a"), len(self.daemon.ike_sas))
        )

    def test_rekey_of_which_nothing_is_heard_delays_the_status_only(self):
        self.daemon.peer_rekeys = False
        self.assertFalse(self.settle(A).up)
        self.skip(_pfs_check.PATIENCE)
        self.assertEqual({"a"}, self.apply(A).up)
        self.skip(_pfs_check.LONGEST_WAIT)
        self.apply(A)
        self.log(self.refusal)
        self.assertEqual({"a"}, self.apply(A).up)

    def test_adopted_lenient_and_ikev1_sas_are_not_rekeyed(self):
        others = (
            case.connection("b", 1, strict=False),
            case.connection("c", 2, ike=V1),
        )
        self.apply(A)
        self.start_agent()
        self.apply(A, *others)
        sas = dict(self.daemon.children)
        self.assertEqual({"a", "b", "c"}, self.settle(A, *others).up)
        self.assertEqual(sas, self.daemon.children)

    def test_second_dynamic_peer_of_main_mode_is_refused(self):
        def dynamic(id_, **fields):
            return case.connection(
                id_, peer_address="0.0.0.0", peer_id=id_, psk=id_, **fields
            )

        outcome = self.apply(
            dynamic("a", ike=V1), dynamic("b", ike=V1), dynamic("c")
        )
        self.assertEqual({"b"}, outcome.refused.keys())
        self.assertEqual(0, self.daemon.attempts)
        self.daemon.stop()
        self.skip(60)
        self.apply(dynamic("a", ike=V1), dynamic("b", ike=V1))
        self.assertEqual({"a"}, self.daemon.loaded())


class StrokeTest(_PfsCheck, case.HostTestCase):
    kind = "stroke"

    def test_connections_to_one_peer_get_the_same_timers(self):
        self.apply(A, STRICTER, case.connection("c", 1))
        text = (self.folder / "etc/ipsec.conf").read_text()
        self.assertEqual(
            (2, 1), tuple(map(text.count, ("delay=5s", "delay=30s")))
        )


class LibreswanTest(_PfsCheck, case.HostTestCase):
    kind = "libreswan"
    refusal = (
        "CREATE_CHILD_SA failed with error notification NO_PROPOSAL_CHOSEN"
    )

    def test_deleting_an_sa_is_not_read_as_its_arrival(self):
        self.daemon.peer_rekeys = False
        self.settle(A)
        self.log(self.refusal)
        self.log("sent request to delete established Child SA using IKE SA #1")
        self.assertEqual({"a": Cause.PFS}, self.apply(A).causes)

    def test_sa_is_ended_when_nat_gives_the_peer_a_new_port(self):
        self.settle(A)
        self.daemon.peer_listens = False
        self.log("NAT: MOBIKE disabled, ignoring peer endpoint change from")
        self.assertEqual({"a": Cause.NEW_PORT}, self.settle(A).causes)
        self.assertEqual({}, self.daemon.children)
        self.daemon.peer_listens = True
        self.daemon.establish("a/1x1", "a")
        self.assertEqual({"a"}, self.settle(A).up)

    def test_connection_that_is_down_makes_room_for_its_spare_once(self):
        spare = dataclasses.replace(case.connection("b", 1), traffic=A.traffic)
        self.daemon.peer_listens = False
        self.settle(A, spare)
        text = "cannot install kernel policy 10.1.0.0/24; in use by a"
        events = self.manager._routers[ROUTER].events
        events.read(ike_events.Line("1", "b/1x1", text))
        self.settle(A, spare)
        deleted = [c for c in self.daemon.commands if c.endswith("--delete")]
        self.assertEqual(["--name a --delete"], deleted)

    def test_narrowing_outlasts_the_log_and_the_agent(self):
        old = case.connection("a", ike=V1)
        self.settle(old)
        (serial,) = self.daemon.children
        with (self.folder / pluto.LOG).open("a") as log:
            log.write(
                f'"a/1x1" #{serial}: peer client subnet returned doesn\'t '
                "match my proposal - us: 10.8.0.0/24 vs them: 10.8.0.0/25\n"
            )
        for _ in range(2):
            ((_, missing),) = self.apply(old).missing("a")
            self.assertEqual("10.8.0.128/25", str(missing))
            (self.folder / pluto.LOG).write_text("")
            self.start_agent()

    def test_conns_of_a_template_with_one_leftsubnet_count_one_by_one(self):
        two = case.connection("a", peer_cidrs=["10.8.0.0/24", "10.9.0.0/24"])
        (child,) = pluto_status.View.read('#2: "a/0x2"').children(two)
        self.assertEqual(two.traffic.peer[1:], child.peer)


class ViciTest(_PfsCheck, case.HostTestCase):
    kind = "vici"

    def reconnect(self, serial=None):
        """Replace the IKE SA, as a peer that reauthenticates does."""
        (child,) = self.daemon.children.values()
        self.daemon.end_ike_sa(child.ike_serial)
        self.daemon.establish(child.name, child.ike_name)

    def test_peer_that_reconnects_at_each_rekey_is_left_alone(self):
        self.daemon.rekey = self.reconnect
        self.settle(A)
        self.assertEqual({"a"}, self.settle(A).up)
        self.assertEqual(2, self.daemon.commands.count("rekey"))

    def test_new_ike_sa_is_checked_while_the_tunnel_stays_up(self):
        self.settle(A)
        self.daemon.peer_rekeys = False
        self.reconnect()
        self.assertEqual({"a"}, self.apply(A).up)
        self.log(self.refusal)
        self.assertEqual({"a": Cause.PFS}, self.apply(A).causes)

    def test_refused_rekey_is_not_hidden_by_a_later_refusal(self):
        self.daemon.peer_rekeys = False
        self.settle(A)
        self.log(self.refusal)
        self.log("received TS_UNACCEPTABLE notify, no CHILD_SA built")
        self.daemon.peer_listens = False
        self.assertEqual({"a": Cause.PFS}, self.apply(A).causes)
        self.assertEqual(set(), self.daemon.sas("a"))

    def test_ike_sa_of_an_earlier_release_stays_while_a_sibling_is_down(self):
        self.settle(A)
        before = dict(self.daemon.children)
        self.daemon.peer_listens = False
        self.start_agent()
        for _ in range(2):
            self.settle(A, STRICTER)
            self.skip(60)
        self.assertEqual(before, self.daemon.children)

    def test_laxer_connection_joins_the_running_ike_sa(self):
        self.settle(STRICTER)
        before = dict(self.daemon.ike_sas), self.daemon.sas("b")
        self.assertEqual({"a", "b"}, self.settle(A, STRICTER).up)
        self.assertEqual(before, (self.daemon.ike_sas, self.daemon.sas("b")))

    def test_ike_sa_with_other_timers_is_made_before_the_old_one_breaks(self):
        self.settle(A)
        for wanted, delay in (((A, STRICTER), b"5"), ((A,), b"30")):
            (old,) = self.daemon.ike_sas
            self.manager.keep_only(ROUTER, wanted, force=True)
            self.assertIn("a", self.apply(*wanted).up)
            self.assertEqual(2, len(self.daemon.ike_sas))
            self.assertEqual(len(wanted), len(self.settle(*wanted).up))
            self.assertNotIn(old, self.daemon.ike_sas)
            (conn,) = self.daemon.sections.values()
            self.assertEqual(delay, conn["dpd_delay"])

    def test_old_ike_sa_gives_way_if_the_peer_takes_no_second(self):
        self.settle(A)
        self.daemon.peer_listens = False
        self.assertEqual({"a"}, self.settle(A, STRICTER).up)
        self.skip(_sharing.OVERLAP)
        self.apply(A, STRICTER)
        self.assertEqual({}, self.daemon.ike_sas)

    def test_separate_ike_sas_of_an_earlier_release_stay(self):
        share = _sharing.share
        self.patch(_sharing, share=list)
        for _ in range(2):
            self.settle(A, STRICTER)
            self.skip(2)
        before = dict(self.daemon.children)
        self.assertEqual(2, len(self.daemon.ike_sas))
        self.patch(_sharing, share=share)
        self.start_agent()
        self.settle(A, STRICTER)
        self.skip(60)
        self.assertEqual({"a", "b"}, self.settle(A, STRICTER).up)
        self.assertEqual(before, self.daemon.children)

    def test_rest_of_a_narrowed_pair_is_asked_for_and_named(self):
        # The fake peer agrees to 10.0.0.0/8 alone.
        wide = case.connection("a", peer_cidrs=["8.0.0.0/6"])
        self.apply(wide)
        self.daemon.peer_listens = False
        self.settle(wide)
        self.skip(1)
        outcome = self.apply(wide)
        missing = {str(peer) for _, peer in outcome.missing("a")}
        self.assertEqual({"8.0.0.0/7", "11.0.0.0/8"}, missing)
        self.assertEqual({"a": Cause.NARROWED}, outcome.causes)
        self.assertEqual(3, self.daemon.attempts)
        self.assertEqual(1, len(self.daemon.sections))

    def test_spare_tunnel_names_the_one_that_takes_its_packets(self):
        newer = dataclasses.replace(case.connection("b", 1), traffic=A.traffic)
        self.settle(A)
        outcome = self.settle(A, newer)
        self.assertEqual({"a": Cause.SAME_SUBNETS}, outcome.causes)
        self.assertEqual("The other connection is b.", outcome.seen["a"])
