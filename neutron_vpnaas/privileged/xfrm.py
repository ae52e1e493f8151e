"""The kernel's IPsec policies, in the namespace of the calling thread."""

from collections.abc import Collection
import contextlib
import dataclasses
import re

from neutron_vpnaas import privileged
from neutron_vpnaas.privileged import namespaces

# The priorities tell our policies from a daemon's, which lie between the
# first and the second. The lower number wins.
BYPASS = 1
ALLOW = 2_000_000_000
BLOCK = ALLOW + 1
_OURS = (BYPASS, ALLOW, BLOCK)

_LISTED = re.compile(
    r"^(?P<selector>src .*?) *\\\s*dir (?P<direction>\w+) "
    r".*?priority (?P<priority>\d+)",
    re.MULTILINE,
)


@dataclasses.dataclass(frozen=True)
class Policy:
    # Spelt as `ip xfrm` lists it, or it is taken for another.
    selector: str
    direction: str
    priority: int


def set_own(wanted: Collection[Policy]) -> set[Policy]:
    """Make these our only policies, adding first. Return the new ones."""
    present = {policy for policy in _policies() if policy.priority in _OURS}
    new = set(wanted) - present
    commands = [
        f"policy update {_key(policy)} priority {policy.priority} "
        f"action {'block' if policy.priority == BLOCK else 'allow'}"
        for policy in new
    ]
    commands += [f"policy delete {_key(p)}" for p in present - set(wanted)]
    _run(commands)
    return new


def flush_daemon_state() -> None:
    priorities = {policy.priority for policy in _policies()} - set(_OURS)
    _run([f"policy deleteall priority {each}" for each in priorities])
    # A kernel without XFRM has no states.
    with contextlib.suppress(privileged.Error):
        _run(["state flush"])


def _policies() -> list[Policy]:
    try:
        listing = namespaces.run("ip", "-oneline", "xfrm", "policy", "list")
    except privileged.Error:
        # Nor has it policies.
        return []
    return [
        Policy(found["selector"], found["direction"], int(found["priority"]))
        for found in _LISTED.finditer(listing)
    ]


def _run(commands: Collection[str]) -> None:
    if commands:
        lines = [f"xfrm {command}" for command in commands]
        namespaces.run("ip", "-batch", "-", lines=lines)


def _key(policy: Policy) -> str:
    return f"{policy.selector} dir {policy.direction}"
