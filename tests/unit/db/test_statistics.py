"""Counting traffic from reports that come twice, late or not at all."""

import unittest

import hypothesis
from hypothesis import strategies

from neutron_vpnaas.db import _statistics

_READINGS = strategies.lists(
    strategies.tuples(
        strategies.sampled_from("abcde"), strategies.integers(0, 2**50)
    )
)


class GrowthTest(unittest.TestCase):
    @hypothesis.settings(derandomize=True, database=None, deadline=None)
    @hypothesis.given(_READINGS)
    def test_total_is_the_sum_of_each_epochs_highest(self, readings):
        stored, highest = {}, {}
        for epoch, total in readings:
            highest[epoch] = max(total, highest.get(epoch, 0))
            reading = _statistics.Reading(epoch, [total, 0, 0, 0])
            stored = _statistics.grown(stored, reading)
            self.assertEqual(sum(highest.values()), stored["bytes_in"])

    def test_epoch_in_use_outlives_many_others(self):
        stored = {}
        for number in range(40):
            for epoch in ("steady", str(number), str(number)):
                reading = _statistics.Reading(epoch, [1] * 4)
                stored = _statistics.grown(stored, reading)
        self.assertEqual((41, 16), (stored["bytes_in"], len(stored["epochs"])))
