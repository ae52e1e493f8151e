"""Records that a namespace was found as it should be.

A stamp covers what was wanted, what the kernel held, and the code that has
compared the two. It outlives the agent, so a restart need not read each
namespace back. All of this runs inside the namespace.
"""

from collections.abc import Iterator
import contextlib
import hashlib
import json
import pathlib

from neutron_vpnaas import _source
from neutron_vpnaas.privileged import _fingerprint

_FOLDER = pathlib.Path("/run/neutron-vpnaas")
_SOURCE = _source.digest()


def holds(namespace: str, wanted: object) -> bool:
    try:
        stamp = (_FOLDER / namespace).read_bytes()
    except OSError:
        # The caller then reads the namespace back.
        return False
    return stamp == _stamp(wanted)


@contextlib.contextmanager
def checking(namespace: str, wanted: object) -> Iterator[None]:
    """Leave a stamp if the block, which mends the namespace, changes nothing.

    After a change, a stamp could also cover one that another process has made.
    """
    remove(namespace)
    before = _stamp(wanted)
    yield
    if before and before == _stamp(wanted):
        with contextlib.suppress(OSError):
            _FOLDER.mkdir(mode=0o700, exist_ok=True)
            (_FOLDER / namespace).write_bytes(before)


def remove(namespace: str) -> None:
    # A stamp that stays does no harm, as it fits only the state that it names.
    with contextlib.suppress(OSError):
        (_FOLDER / namespace).unlink()


def _stamp(wanted: object) -> bytes | None:
    try:
        state = _fingerprint.take()
    except OSError:
        # This kernel has no nftables, or a device has gone meanwhile.
        return None
    text = json.dumps([_SOURCE, wanted], sort_keys=True)
    return state and hashlib.sha256(state + text.encode()).digest()
