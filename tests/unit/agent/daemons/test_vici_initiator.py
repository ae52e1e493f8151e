import unittest

from neutron_vpnaas import model
from neutron_vpnaas.agent import backoff
from neutron_vpnaas.agent.daemons.strongswan import strongswan_sas
from neutron_vpnaas.agent.daemons.strongswan.vici import initiator
from neutron_vpnaas.agent.daemons.strongswan.vici import strongswan_config
from tests.unit.agent import fakes


class InitiatorTest(unittest.TestCase):
    def setUp(self, **changes):
        peer = fakes.end("192.0.2.2", "10.2.0.0/24", "10.3.0.0/24")
        connection = fakes.connection(peer=peer, **changes)
        self.rendered = strongswan_config.render(connection, b"salt")
        self.wide = (self.rendered.wide_child,)
        self.pairs = tuple(self.rendered.pair_children.values())
        self.now = 0.0
        self.initiator = initiator.Initiator(self.rendered, self.now)

    def listed(self, *selectors, age=5, ours=True, tasks=()):
        """An IKE SA as charon lists it; with no age, an unanswered one."""
        child = {
            "name": next(reversed(self.rendered.children)).encode(),
            "uniqueid": b"9",
            "state": b"INSTALLED",
            "local-ts": [b"10.1.0.0/24"],
            "remote-ts": list(selectors),
        }
        sa = {
            "uniqueid": b"7" if ours else b"8",
            "state": b"CONNECTING",
            "responder-spi": b"0" * 16,
            "tasks-active": tasks,
            "child-sas": {"only": child} if selectors else {},
        }
        if age is not None:
            sa["state"], sa["established"] = b"ESTABLISHED", b"%d" % age
            sa["responder-spi"] = b"a1" * 8
        if ours:
            sa["initiator"] = b"yes"
        return strongswan_sas.read(self.rendered.ike_name, sa)

    def step(self, *sas, replaced=()):
        step = self.initiator.step(sas, self.now, replaced)
        self.now += step.look_again or 0
        return step

    def test_refusals_back_off_to_a_cap(self):
        steps = [self.step() for _ in range(8)]
        self.assertEqual({self.wide}, {step.initiate for step in steps})
        self.assertEqual(
            [0.5, 1, 2, 4, 8, 16, 30, 30], [step.look_again for step in steps]
        )

    def test_event_does_not_cut_the_delay_short(self):
        self.initiator.step([], now=0)
        self.assertEqual((), self.initiator.step([], now=0.1).initiate)

    def test_only_what_the_far_end_left_out_is_offered(self):
        self.step()
        step = self.step(self.listed(b"10.2.0.0/24"))
        self.assertEqual(self.pairs[1:], step.initiate)

    def test_narrowed_subnets_are_not_offered_again(self):
        narrowed = self.listed(b"10.2.0.0/25[tcp/80]", b"10.3.0.5..10.3.0.9")
        self.assertEqual(initiator.Step(), self.step(narrowed))

    def test_pairs_are_offered_when_the_wide_child_is_refused(self):
        self.step()
        self.assertEqual(self.pairs, self.step(self.listed()).initiate)

    def test_nothing_is_added_while_a_child_is_being_made(self):
        busy = self.listed(tasks=[b"CHILD_CREATE"])
        self.assertEqual({()}, {self.step(busy).initiate for _ in range(40)})

    def test_silent_attempt_is_replaced_in_the_end(self):
        self.step()
        connecting = self.listed(age=None)
        while self.now < backoff.MAX_INITIATION_DELAY:
            self.assertEqual((), self.step(connecting).initiate)
        step = self.step(connecting)
        self.assertEqual((("7",), self.wide), (step.abandon, step.initiate))

    def test_own_attempt_is_dropped_once_the_far_end_got_through(self):
        ours = self.listed(age=None, tasks=[b"CHILD_CREATE"])
        step = self.step(ours, self.listed(b"10.0.0.0/8"))
        self.assertEqual(initiator.Step(abandon=("7",)), step)

    def test_of_two_attempts_that_crossed_ours_is_kept(self):
        both = [
            self.listed(b"10.0.0.0/8", ours=each) for each in (True, False)
        ]
        # This end has the lower address, so the other may go first.
        self.assertEqual((), self.step(*both).abandon)
        self.assertEqual(("8",), self.step(*both).abandon)

    def test_attempt_that_crossed_is_kept_if_charon_will_end_ours(self):
        for local in ("192.0.2.1", "192.0.2.3"):
            self.setUp(local=fakes.end(local, "10.1.0.0/24"))
            both = [
                self.listed(b"10.0.0.0/8", ours=each) for each in (True, False)
            ]
            # The listing comes before the log has told.
            self.assertEqual((), self.step(*both).abandon)
            self.assertEqual(
                initiator.Step(), self.step(*both, replaced={"7"})
            )

    def test_later_attempt_of_the_far_end_is_left_to_replace_ours(self):
        ours = self.listed(b"10.0.0.0/8", age=600)
        theirs = self.listed(b"10.0.0.0/8", age=0, ours=False)
        self.assertEqual(initiator.Step(), self.step(ours, theirs))

    def test_ikev1_initiator_gets_a_moment_to_make_its_children(self):
        self.setUp(ike=model.Ike(1, False, (fakes.PROPOSAL,), 3600))
        self.assertEqual(
            (), self.step(self.listed(age=0, ours=False)).initiate
        )
        step = self.step(self.listed(age=2, ours=False))
        self.assertEqual(self.pairs, step.initiate)

    def test_only_a_steady_tunnel_resets_the_back_off(self):
        def delay_after(uptime):
            self.step(self.listed(b"10.0.0.0/8"))
            self.now += uptime
            return self.step().look_again

        self.assertEqual([0.5, 1, 2], [delay_after(1) for _ in range(3)])
        self.assertEqual(0.5, delay_after(backoff.TUNNEL_STEADY_AFTER))
