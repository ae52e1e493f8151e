"""What the processes of a node consume, as its /proc tells."""

import dataclasses
import json
import time

from tools.lab import errors
from tools.lab import nodes
from tools.lab import services
from tools.lab import venvs

_DAEMONS = ("charon", "starter")
_QUIET_SHARE = 0.06
_PATIENCE = 3600


@dataclasses.dataclass(frozen=True)
class Usage:
    # Seconds, with those of children that have ended.
    cpu: float
    # It grows whenever a child ends, however short its life.
    child_faults: int
    threads: int
    # Proportional set size.
    mib: float


def of(process: services.Service) -> Usage:
    """Of a program, its workers and its privsep helpers."""
    found = _read(process.node, str(process.pid))
    if not found.threads:
        raise errors.LabError(f"{process} does not run")
    return found


def of_program(node: nodes.Node, name: str) -> Usage:
    found = _read(node, name)
    if not found.threads:
        raise errors.LabError(f"No {name} runs on {node.name}")
    return found


def of_daemons(agent: services.Service) -> Usage:
    return _read(agent.node, *_DAEMONS)


def until_quiet(
    process: services.Service, window: float = 3, share: float = _QUIET_SHARE
) -> Usage:
    """Wait until it takes less than this share of a core."""
    after = of(process)
    deadline = time.monotonic() + _PATIENCE
    while time.monotonic() < deadline:
        time.sleep(window)
        before, after = after, of(process)
        if after.cpu - before.cpu < share * window:
            return after
    raise errors.LabError(f"{process} is still busy after {_PATIENCE} s")


def _read(node: nodes.Node, *marks: str) -> Usage:
    script = f"{venvs.SOURCE}/tools/lab/guest/usage.py"
    result = node.run("/usr/bin/python3", "-IS", script, *marks)
    return Usage(*json.loads(result.stdout))
