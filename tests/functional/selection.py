"""The tier of each functional test, and which tiers a run includes.

Two cores cannot run every test in the time that a developer or CI has. A test
is quick unless a decorator says why it is not:

    @selection.ci("It boots a kernel.")
    @selection.long("It repeats a test of Debian 13.", "test_inherited")
    class SomeTest(SomeMixin, cloud.CloudTestCase):
        @selection.long("It waits for a timeout.")
        def test_own(self): ...

A method's decorator holds in every class that inherits the method. A class's
decorator holds for that class alone, and not for its subclasses. A class
decorator that names the test comes first, then the method's decorator, and
then a class decorator that names no test.
"""

import dataclasses
import enum
import re


class Tier(enum.IntEnum):
    """A run of one tier includes the tiers before it."""

    QUICK = 1
    CI = 2
    LONG = 3


def quick(reason, *tests):
    """Run these tests in every run, although their class is slower."""
    return _decorator(Tier.QUICK, reason, tests)


def ci(reason, *tests):
    """Run this with `tools/test --ci`, but not with plain `tools/test`."""
    return _decorator(Tier.CI, reason, tests)


def long(reason, *tests):
    """Run this only with `tools/test --all`, or when a filter matches it."""
    return _decorator(Tier.LONG, reason, tests)


def _decorator(tier, reason, tests):
    if not isinstance(reason, str) or reason.startswith("test_"):
        raise TypeError("The first argument must be the reason for the tier.")

    def decorate(target):
        for name in tests:
            if not hasattr(target, name):
                raise AttributeError(f"{target.__name__} has no test {name}.")
        if tests:
            earlier = vars(target).get("tiers_by_test", {})
            target.tiers_by_test = earlier | dict.fromkeys(tests, tier)
        else:
            target.tier = tier
        return target

    return decorate


def tier_of(test):
    name = test.id().rpartition(".")[2]
    # vars() leaves out what the class inherits.
    of_class = vars(type(test))
    return (
        of_class.get("tiers_by_test", {}).get(name)
        or getattr(getattr(test, name), "tier", None)
        or of_class.get("tier", Tier.QUICK)
    )


@dataclasses.dataclass(frozen=True)
class Selection:
    """The tests up to a tier or, given a pattern, all whose ids match it."""

    tier: Tier
    pattern: str = ""

    @classmethod
    def from_environment(cls, variables):
        """Read the variables that tools/test and tox set."""
        tier = Tier.CI if variables.get("CI_TESTS") else Tier.QUICK
        return cls(tier, variables.get("FUNCTIONAL_TESTS", ""))

    def includes(self, test):
        # unittest reports a module that does not import as a failing test.
        if test.id().startswith("unittest."):
            return True
        if self.pattern:
            return bool(re.search(self.pattern, test.id()))
        return tier_of(test) <= self.tier
