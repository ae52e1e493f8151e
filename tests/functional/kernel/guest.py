"""Running test classes inside user-mode Linux, where the kernel has ESP."""

import functools
import json
import logging
import os
import pathlib
import sys
import time
import unittest

import testtools

from tests.functional import cloud
from tests.functional import selection
from tools.lab import kernel
from tools.lab import lab
from tools.lab import neutron
from tools.lab import released
from tools.lab import roots
from tools.lab import venvs
from tools.lab import waiting

ROOTS = {12: roots.full, 13: roots.next_release}
# This guest has only a newer strongSwan, and boots only for its own tests.
TESTING = 14
_ALL_ROOTS = ROOTS | {TESTING: roots.testing_release}
IS_GUEST = pathlib.Path("/proc/exitcode").exists()
# In a guest, this is a link to the first release's environment.
RELEASED = pathlib.Path("/opt/released")
_RESULTS = "results.json"
# On the host, the classes that stand for those of the guests.
_RELAYS = []


def in_guest(case):
    """On the host, replace each test by one that reports the guest's result.

    The first of these tests boots the guests and runs all the others there.
    The class decorators of `selection` go above this one.
    """
    if IS_GUEST:
        return case

    names = unittest.defaultTestLoader.getTestCaseNames(case)
    members = {name: _relay(getattr(case, name)) for name in names}
    members |= {"__module__": case.__module__, "release": case.release}
    _RELAYS.append(type(case.__name__, (cloud.LabTestCase,), members))
    return _RELAYS[-1]


def _relay(method):
    # wraps() also copies the method's tier.
    @functools.wraps(method)
    def relay(test):
        results = _all_results()
        if isinstance(results, Exception):
            raise results
        if trace := results[test.id()]:
            test.fail(trace)

    return relay


def run_everywhere(owner, module, *arguments, releases=ROOTS, timeout=1800):
    """Run a module in the guests at once. Return what each has saved."""

    def run(release):
        root = _ALL_ROOTS[release]()
        node = owner.add_node(f"debian{release}", venvs.OURS, root)
        neutron.install_files(node, venvs.OURS)
        node.run("ln", "-s", released.RELEASED.path, str(RELEASED))
        if release == 12:
            kernel.add_xfrm_interfaces(node)
        program = ("python", "-Wignore", "-m", module, str(release))
        kernel.run(
            node,
            "env",
            "-C",
            venvs.SOURCE,
            *program,
            *arguments,
            timeout=timeout,
        )
        return json.loads((node.folder / _RESULTS).read_text())

    jobs = [functools.partial(run, release) for release in releases]
    return dict(zip(releases, waiting.together(*jobs), strict=True))


def save(results):
    pathlib.Path("/lab", _RESULTS).write_text(json.dumps(results))


def log_to_output():
    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")


@functools.cache
def _all_results():
    cloud.close_shared_lab()
    wanted = selection.Selection.from_environment(os.environ)
    arguments = (wanted.tier.name, wanted.pattern)
    load = unittest.defaultTestLoader.loadTestsFromTestCase
    releases = sorted(
        {
            case.release
            for case in _RELAYS
            if any(map(wanted.includes, load(case)))
        }
    )
    try:
        with lab.Lab() as owner:
            results = {}
            saved = run_everywhere(
                owner, __name__, *arguments, releases=releases
            )
            for some in saved.values():
                results |= some
            if any(results.values()):
                owner.keep_logs()
            return results
    except Exception as error:
        # The cache keeps a returned error, so no later test boots again.
        return error


def _main(release, tier, pattern):
    log_to_output()
    wanted = selection.Selection(selection.Tier[tier], pattern)
    here = pathlib.Path(__file__).parent
    suite = unittest.defaultTestLoader.discover(here, top_level_dir=".")
    traces = {}
    for test in testtools.iterate_tests(suite):
        if test.release == int(release) and wanted.includes(test):
            started, result = time.monotonic(), unittest.TestResult()
            test.run(result)
            trace = "".join(
                text for _, text in result.errors + result.failures
            )
            traces[test.id()] = trace
            seconds = time.monotonic() - started
            print(f"== {test.id()} [{seconds:.0f} s]\n{trace}", flush=True)
    save(traces)


if __name__ == "__main__":
    _main(*sys.argv[1:])
