"""DNS lookups with a time limit."""

from collections.abc import Callable
from collections.abc import Collection
from collections.abc import Iterable
import contextlib
import socket
import threading
import time

Lookup = Callable[[str], list[str]]


def system_lookup(name: str) -> list[str]:
    answers = socket.getaddrinfo(name, None, type=socket.SOCK_DGRAM)
    return [str(answer[4][0]).partition("%")[0] for answer in answers]


def resolve(
    names: Iterable[str], timeout: float, lookup: Lookup = system_lookup
) -> dict[str, list[str]]:
    """Give the addresses of those names that resolve in time."""
    answers: dict[str, list[str]] = {}

    def ask(name: str) -> None:
        with contextlib.suppress(OSError, ValueError):
            answers[name] = lookup(name)

    # The C library's lookup cannot be cancelled. In a shared pool, one
    # project's slow names would hold up the names of all others.
    threads = [
        threading.Thread(target=ask, args=(name,), daemon=True)
        for name in names
    ]
    deadline = time.monotonic() + timeout
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    return answers.copy()


def ip_version(address: str) -> int:
    return 6 if ":" in address else 4


def pick(
    addresses: Collection[str], versions: Collection[int], current: str = ""
) -> str | None:
    """Choose the address to use, preferably of one of the IP versions.

    The current one stays for as long as the name has it, so that rotating
    answers restart no tunnel.
    """

    def rank(address: str) -> tuple[bool, bool, int, str]:
        version = ip_version(address)
        return version not in versions, address != current, version, address

    return min(addresses, key=rank, default=None)
