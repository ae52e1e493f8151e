"""Tests with real servers, daemons and packets. They need root."""

import os
import unittest

import testtools

from tests.functional import selection


def load_tests(loader, standard_tests, pattern):
    """Select the tests, and group them by spec so that a cloud boots once."""
    found = loader.discover(os.path.dirname(__file__), pattern or "test*.py")
    wanted = selection.Selection.from_environment(os.environ)
    tests = list(filter(wanted.includes, testtools.iterate_tests(found)))
    kinds = [getattr(test, "spec", None) for test in tests]
    tests.sort(key=lambda test: kinds.index(getattr(test, "spec", None)))
    return unittest.TestSuite(tests)
