"""Run ruff, mypy, and the unit, contract and functional tests.

The functional tests need root. With CI=true, a test that is skipped counts as
a failure, and so does running without root.
"""

import argparse
import collections
import hashlib
import importlib.util
import os
from pathlib import Path
import re
import subprocess
import sys
import time

from tools.commands import exits
from tools.lab import cloud
from tools.lab import errors
from tools.lab import kernel
from tools.lab import machine
from tools.lab import network_node
from tools.lab import released
from tools.lab import roots
from tools.lab import series
from tools.lab import upstream
from tools.lab import venvs
from tools.lab import waiting

_VENV = venvs.CHECKOUT / ".venv"
_CODE = (".", "tools/bench", "tools/demo", "tools/test")
_CHECKS = (
    ("ruff", "check", *_CODE),
    ("ruff", "format", "--check", *_CODE),
    ("mypy",),
)
# Importing Neutron prints these warnings, which this project cannot mend.
_QUIET = (
    "ignore:DSA is deprecated",
    "ignore:The selected oslo_service backend",
    "ignore:::oslo_utils.importutils",
)
_NOTHING_MATCHED = "doesn't match with anything"
_FAILURE = re.compile(
    r"^\{\d+\} (\S+) .* FAILED\n+Captured traceback:\n~+\n"
    r"((?:(?!Captured |\{\d+\} ).*\n)*)",
    re.MULTILINE,
)
_RECAP_LINES = 25

# How many tests passed, failed and were skipped.
Tally = collections.Counter[str]


def tally(output: str, status: int) -> Tally:
    """Read the totals that stestr prints at the end of a run."""
    if _NOTHING_MATCHED in output:
        return Tally()
    found = re.findall(r"^ - ([A-Za-z ]+): (\d+)$", output, re.MULTILINE)
    totals = Tally({name: int(count) for name, count in found})
    failed = totals["Failed"] + totals["Unexpected Success"]
    return Tally(
        passed=totals["Passed"] + totals["Expected Fail"],
        # A run can also fail as a whole, as when a module does not import.
        failed=failed or int(status != 0),
        skipped=totals["Skipped"],
    )


def recap(output: str) -> str:
    """Name the failures again, as their logs push them out of sight."""
    lines = []
    for test_id, traceback in _FAILURE.findall(output):
        lines.append(f"FAILED {test_id}")
        lines += [*filter(str.strip, traceback.splitlines())][-_RECAP_LINES:]
    return "".join(f"{line}\n" for line in lines)


def remove_redirect(venv: Path) -> None:
    """Make room where another tool left a PEP 832 pointer to its own venv."""
    if venv.is_file():
        venv.unlink()


def _refresh_venv() -> None:
    wanted = hashlib.sha256(
        bytes(venvs.CHECKOUT)
        + (venvs.CHECKOUT / "pyproject.toml").read_bytes()
        + venvs.CONSTRAINTS.read_bytes()
    ).hexdigest()
    stamp = _VENV / "installed-from"
    python = _VENV / "bin/python"
    if python.exists() and stamp.exists() and stamp.read_text() == wanted:
        return
    waiting.say("Installing the package and its test tools in .venv")
    if not (python.exists() and (_VENV / "bin/pip").exists()):
        if not importlib.util.find_spec("ensurepip"):
            machine.install("python3-venv")
        remove_redirect(_VENV)
        _install(sys.executable, "-m", "venv", "--clear", str(_VENV))
    pip = (str(python), "-m", "pip", "install", "--no-compile")
    _install(*pip, "--editable", ".[test]")
    stamp.write_text(wanted)


def _install(*argv: str) -> None:
    # pip splits these variables at spaces, and a URI has none.
    env = os.environ | venvs.constraint_variables(venvs.CONSTRAINTS.as_uri())
    result = subprocess.run(argv, env=env, capture_output=True, text=True)
    if result.returncode:
        reason = (result.stderr or result.stdout)[-3000:]
        raise errors.LabError(f"Could not make .venv:\n{reason}")


def _check(program: str, *arguments: str) -> Tally:
    print(f"\n== {' '.join((program, *arguments))}", flush=True)
    result = subprocess.run([_VENV / "bin" / program, *arguments])
    return Tally(failed=int(result.returncode != 0))


def _test(title: str, *arguments: str) -> Tally:
    print(f"\n== {title}", flush=True)
    stestr = (_VENV / "bin/python", "-m", "stestr", "--test-path", "tests")
    lines = []
    with subprocess.Popen(
        [*stestr, "run", *arguments],
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    ) as process:
        for line in process.stdout or ():
            print(line, end="", flush=True)
            lines.append(line)
    output = "".join(lines)
    print(recap(output), end="")
    return tally(output, process.returncode)


def _without_lab(filters: list[str]) -> Tally:
    _refresh_venv()
    total = Tally()
    for check in () if filters else _CHECKS:
        total += _check(*check)
    selection = ("--exclude-regex", r"^tests\.functional\.", *filters)
    return total + _test("Unit and contract tests", *selection)


def _install_lab() -> Tally:
    """Install what the functional tests need, while the others run."""
    environments = [venvs.OURS, venvs.CLIENT]
    is_ci = bool(os.environ.keys() & {"CI_TESTS", "FUNCTIONAL_TESTS"})
    if is_ci:
        environments += [released.RELEASED, upstream.venv()]
        environments += [series.OLDEST.ours, series.OLDEST.client]
    cloud.install(*environments)
    waiting.together(roots.next_release, kernel.xfrm_interface_module)
    if is_ci:
        network_node.install()
    return Tally()


def run(filters: list[str], strict: bool) -> Tally:
    try:
        machine.check()
    except errors.MissingPrerequisite as reason:
        total = _without_lab(filters)
        print(f"\nLeft out the functional tests. {reason}")
        return total + Tally(failed=int(strict))
    # A filter may match no functional test, so the lab is installed on demand.
    total, _ = waiting.together(
        lambda: _without_lab(filters), Tally if filters else _install_lab
    )
    selection = ("--exclude-regex", r"^tests\.(?!functional\.)", *filters)
    return total + _test("Functional tests", "--serial", *selection)


def main() -> int:
    parser = argparse.ArgumentParser(prog="tools/test", description=__doc__)
    parser.add_argument(
        "filter",
        nargs="*",
        help="run only the tests whose ids match this regular expression",
    )
    parser.add_argument(
        "--ci",
        action="store_true",
        help="add the slower functional tests that CI runs",
    )
    parser.add_argument(
        "--all",
        action="store_true",
        help="add all long functional tests",
    )
    asked = parser.parse_args()
    filters = asked.filter
    if filters or asked.all:
        os.environ["FUNCTIONAL_TESTS"] = "|".join(filters) or "."
    if asked.ci:
        os.environ["CI_TESTS"] = "1"
    strict = os.environ.get("CI") == "true"
    os.chdir(venvs.CHECKOUT)
    # Neutron takes seconds longer to import without its byte code.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    os.environ["PYTHON"] = str(_VENV / "bin/python")
    os.environ["PYTHONUNBUFFERED"] = "1"
    os.environ.setdefault("PYTHONWARNINGS", ",".join(_QUIET))

    started = time.monotonic()
    total = run(filters, strict)
    print(f"\nFinished in {time.monotonic() - started:.0f} s.")
    if total["skipped"]:
        rule = ", which CI counts as failed" if strict else ""
        print(f"Skipped {total['skipped']}{rule}.")
        total["failed"] += total["skipped"] if strict else 0
    if "FUNCTIONAL_TESTS" not in os.environ:
        print("Some long functional tests run only with --all.")
    if not total:
        print("No test matches the filter.")
    print(f"{total['passed']} passed, {total['failed']} failed")
    return 1 if total["failed"] or not total else 0


if __name__ == "__main__":
    with exits.without_traceback():
        sys.exit(main())
