"""The timing of routine passes."""

import collections
import unittest
import uuid

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.agent.loop import _beats

PERIOD = 55


def group_sizes(count, now):
    """Count the routers that are due together, after passes at any time."""
    beats, due = _beats.Beats(), []
    for number in range(count):
        router_id = str(uuid.uuid5(uuid.NAMESPACE_OID, str(number)))
        passed = now + number * 0.37
        wait = beats.seconds_until_next(router_id, count, PERIOD, passed)
        assert 0 < wait <= PERIOD
        due.append(passed + wait)
    offsets = (round((each - due[0]) % PERIOD, 1) % PERIOD for each in due)
    return list(collections.Counter(offsets).values())


class BeatsTest(unittest.TestCase):
    @hypothesis.settings(max_examples=20, derandomize=True, deadline=None)
    @hypothesis.given(strategies.floats(0, 1e8))
    def test_few_routers_share_a_beat_and_many_are_spread(self, now):
        self.assertEqual([25], group_sizes(25, now))
        self.assertLess(max(group_sizes(1000, now)), 80)
