"""The failures of a pass, and the errors that are turned into them."""

from collections.abc import Iterator
import contextlib

from oslo_privsep import comm
from oslo_privsep import daemon

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols


class TooSoon(protocols.Failure):
    """The work may be tried again in a known number of seconds."""

    def __init__(self, text: str, seconds: float) -> None:
        super().__init__(text)
        self.seconds = seconds


@contextlib.contextmanager
def as_failure(what: str) -> Iterator[None]:
    """Wrap privileged calls. `what` says what failed, for the operator."""
    try:
        yield
    except (privileged.Error, OSError) as error:
        raise protocols.Failure(f"{what}: {error}") from error
    except daemon.FailedToDropPrivileges as error:
        raise protocols.Failure(
            f"{what}: privsep cannot start; check root_helper, and that a "
            f"container grants NET_ADMIN, SYS_ADMIN and SYS_PTRACE ({error})"
        ) from error
    except (daemon.ProtocolError, comm.PrivsepTimeout) as error:
        raise protocols.Failure(
            f"{what}: privsep does not answer ({error})"
        ) from error


@contextlib.contextmanager
def needing_package(name: str) -> Iterator[None]:
    """Wrap the import of a library that distributions may not have."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise protocols.Failure(
            f"this driver needs the Python package {name} ({error})"
        ) from error
