"""How decorators and variables choose the functional tests of a run."""

import unittest

from tests.functional import selection

CI = {"CI_TESTS": "1"}


class _Mixin:
    def test_plain(self):
        pass

    def test_other(self):
        pass

    @selection.long("It waits.")
    def test_slow(self):
        pass


def _case(*decorators, bases=(_Mixin, unittest.TestCase)):
    case = type("Case", bases, {})
    for decorate in decorators:
        case = decorate(case)
    return case


def _chosen(case, variables=()):
    wanted = selection.Selection.from_environment(dict(variables))
    tests = unittest.defaultTestLoader.loadTestsFromTestCase(case)
    return {t.id().rpartition("_")[2] for t in tests if wanted.includes(t)}


class SelectionTest(unittest.TestCase):
    def test_test_without_a_decorator_is_in_every_run(self):
        self.assertEqual({"plain", "other"}, _chosen(_case()))
        self.assertEqual({"plain", "other"}, _chosen(_case(), CI))

    def test_class_decorator_leaves_a_methods_own_tier_alone(self):
        case = _case(selection.ci("It boots."))
        self.assertEqual(set(), _chosen(case))
        self.assertEqual({"plain", "other"}, _chosen(case, CI))

    def test_class_decorator_that_names_the_test_comes_first(self):
        case = _case(
            selection.quick("It is a sample.", "test_plain"),
            selection.ci("It is a sample.", "test_slow"),
            selection.long("It boots."),
        )
        self.assertEqual({"plain"}, _chosen(case))
        self.assertEqual({"plain", "slow"}, _chosen(case, CI))

    def test_class_decorators_hold_for_that_class_alone(self):
        parent = _case(
            selection.ci("It boots."),
            selection.long("It waits.", "test_plain"),
        )
        child = _case(
            selection.quick("It is a sample.", "test_slow"), bases=(parent,)
        )
        self.assertEqual({"plain", "other", "slow"}, _chosen(child))
        self.assertEqual({"other"}, _chosen(parent, CI))

    def test_pattern_chooses_from_every_tier(self):
        variables = CI | {"FUNCTIONAL_TESTS": r"Case\.test_(slow|plain)"}
        self.assertEqual({"slow", "plain"}, _chosen(_case(), variables))

    def test_module_that_does_not_import_is_never_left_out(self):
        (failure,) = unittest.TestLoader().loadTestsFromName("tests.absent")
        wanted = selection.Selection(selection.Tier.QUICK, "something else")
        self.assertTrue(wanted.includes(failure))

    def test_renamed_test_is_an_error(self):
        with self.assertRaisesRegex(AttributeError, "no test test_gone"):
            _case(selection.long("It waits.", "test_gone"))

    def test_reason_is_required(self):
        for mistake in (_Mixin.test_plain, "test_plain"):
            with self.assertRaisesRegex(TypeError, "reason"):
                selection.long(mistake)
