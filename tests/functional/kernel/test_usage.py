"""A connection's totals match the packets that were sent, whatever happens."""

import contextlib
import time
from unittest import mock

from neutron_vpnaas.agent.status import _usage
from neutron_vpnaas.privileged import ipsec
from tests.functional import selection
from tests.functional.kernel import gateways
from tests.functional.kernel import guest
from tests.functional.kernel import transit_bed
from tests.functional.kernel import tunnels
from tools.lab import errors
from tools.lab import waiting

# An echo is a token in a UDP packet, and its answer also has the source.
_SENT, _RECEIVED = 36, 44
_BURST = 5


class _Usage:
    def send(self):
        for _ in range(_BURST):
            self.assertIsNotNone(self.flow.answered(timeout=5))
        self.echoes += _BURST

    @contextlib.contextmanager
    def new_sa(self):
        """Send before the block, and then wait for another, steady SA."""
        before = self.far.spis(self.row)
        if self.server.statuses.get(self.row["id"]) == "ACTIVE":
            self.send()
        yield

        def is_steady():
            spis = self.far.spis(self.row)
            time.sleep(1)
            self.agent.await_pass(transit_bed.ROUTER, 30)
            return spis - before and spis == self.far.spis(self.row)

        waiting.wait_until(is_steady, "a new SA", 40)
        self.wait_for("ACTIVE", self.row)

    def assert_totals(self, uncounted=0):
        """`uncounted` is how many packets may be missing, but no bytes."""

        def totals():
            epochs = self.server.usage.get(self.row["id"], {}).values()
            return [
                sum(getattr(traffic, f"{unit}_{way}") for traffic in epochs)
                for unit in ("bytes", "packets")
                for way in ("in", "out")
            ]

        wanted = [self.echoes * size for size in (_RECEIVED, _SENT)]
        self.agent.wake(transit_bed.ROUTER)
        with contextlib.suppress(errors.TimedOut):
            waiting.wait_until(lambda: totals()[:2] == wanted, "totals", 15)
        self.assertEqual(wanted, totals()[:2])
        for packets in totals()[2:]:
            self.assertIn(self.echoes - packets, range(uncounted + 1))

    def test_nothing_is_lost_and_nothing_counts_twice(self):
        self.enterContext(mock.patch.object(_usage, "GATHERING", 0.1))
        self.start_far_end()
        self.start_agent()
        self.row, idle = tunnels.connection(0), tunnels.connection(1)
        self.far.accept(self.row, idle)
        (self.flow,), self.echoes = self.flows(self.row), 0
        with self.new_sa():
            self.want(self.row, idle)
        with self.new_sa():
            self.agent.reset(transit_bed.ROUTER, self.row["id"])
        with self.new_sa():
            edit = {"ipsecpolicy": {"lifetime_value": 7200}}
            self.row = gateways.differing(self.row, edit)
            self.want(self.row, idle)
        self.send()
        self.start_agent()
        self.send()
        self.assert_totals()

        # The agent learns of these two only when the SA is gone.
        with self.new_sa():
            self.far.rekey(self.row)
        with self.new_sa():
            if self.daemon == "stroke":
                # Its log has no counters when a whole IKE SA ends.
                self.assert_totals(_BURST)
            self.far.call_again(self.row)
        # Only VICI's events have packets. The others' logs have just bytes.
        uncounted = 0 if self.daemon == "vici" else 2 * _BURST
        self.assert_totals(uncounted)

        with self.new_sa():
            self.assert_totals(uncounted)
            ipsec.stop_daemon(str(self.folder))
        self.send()
        self.want(self.row | {"admin_state_up": False}, idle)
        self.wait_for("DOWN", self.row)
        with self.new_sa():
            self.want(self.row, idle)
        self.send()
        self.want()
        self.assert_totals(uncounted)
        self.assertEqual({self.row["id"]}, self.server.usage.keys())


_SLOW = "Daemons are slow to start in user-mode Linux."


@selection.ci("Bills rest on these totals.")
@guest.in_guest
class Vici12Test(_Usage, transit_bed.TransitTestCase):
    daemon, release = "vici", 12


@selection.long(_SLOW)
@guest.in_guest
class Vici13Test(_Usage, transit_bed.TransitTestCase):
    daemon, release = "vici", 13


@selection.long(_SLOW)
@guest.in_guest
class Stroke13Test(_Usage, transit_bed.TransitTestCase):
    daemon, release = "stroke", 13


@selection.long(_SLOW)
@guest.in_guest
class Libreswan12Test(_Usage, transit_bed.TransitTestCase):
    daemon, release = "libreswan", 12


@selection.long(_SLOW)
@guest.in_guest
class Libreswan13Test(_Usage, transit_bed.TransitTestCase):
    daemon, release = "libreswan", 13
