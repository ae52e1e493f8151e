"""Tests with real servers, daemons and packets. They need root."""

import os
import unittest

import testtools

from tests.functional import selection


def load_tests(loader, standard_tests, pattern):
    """Put the tests that share a kind of cloud together, to boot it once."""
    found = loader.discover(os.path.dirname(__file__), pattern or "test*.py")
    tests = [
        test
        for test in testtools.iterate_tests(found)
        # A module that does not import stands in as a test of unittest's.
        if selection.includes(test.id()) or test.id().startswith("unittest.")
    ]
    kinds = [getattr(test, "spec", None) for test in tests]
    tests.sort(key=lambda test: kinds.index(getattr(test, "spec", None)))
    return unittest.TestSuite(tests)
