"""Running a test class inside user-mode Linux, where the kernel has ESP."""

import functools
import json
import pathlib
import sys
import unittest

from tests.functional import cloud
from tools.lab import kernel
from tools.lab import lab
from tools.lab import venvs

_RESULTS = "results.json"
_IS_GUEST = pathlib.Path("/proc/exitcode").exists()


def in_guest(case):
    """Stand in for the class with tests that relay its results.

    All such classes share one boot, which the first test pays for.
    """
    if _IS_GUEST:
        return case

    def relay(test):
        outcome = _results()[test.id()]
        if outcome:
            test.fail(outcome)

    names = unittest.defaultTestLoader.getTestCaseNames(case)
    members = {"__module__": case.__module__, **dict.fromkeys(names, relay)}
    return type(case.__name__, (cloud.LabTestCase,), members)


@functools.cache
def _run_guest():
    cloud.close_shared_lab()
    try:
        with lab.Lab() as owner:
            node = owner.add_node("kernel", venvs.OURS)
            kernel.run(
                node, "env", "-C", venvs.SOURCE, "python", "-m", __name__
            )
            results = json.loads((node.folder / _RESULTS).read_text())
            if any(results.values()):
                owner.keep_logs()
            return results
    except Exception as error:
        # Returned, so that it is cached and no later test boots again.
        return error


def _results():
    results = _run_guest()
    if isinstance(results, Exception):
        raise results
    return results


class _Recorder(unittest.TextTestResult):
    passed = ()

    def addSuccess(self, test):
        super().addSuccess(test)
        self.passed += (test.id(),)


def _main():
    here = pathlib.Path(__file__).parent
    suite = unittest.defaultTestLoader.discover(here, top_level_dir=".")
    runner = unittest.TextTestRunner(
        sys.stdout, verbosity=2, resultclass=_Recorder
    )
    result = runner.run(suite)
    outcomes = dict.fromkeys(result.passed, "")
    outcomes |= {
        test.id(): trace for test, trace in result.errors + result.failures
    }
    pathlib.Path("/lab", _RESULTS).write_text(json.dumps(outcomes))


if __name__ == "__main__":
    _main()
