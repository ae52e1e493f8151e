"""The one place where an error of privsep becomes a Failure."""

from collections.abc import Iterator
import contextlib

from oslo_privsep import comm
from oslo_privsep import daemon

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import protocols


@contextlib.contextmanager
def as_failure(what: str) -> Iterator[None]:
    """Wrap privileged calls. `what` says what failed, for the operator."""
    try:
        yield
    except (privileged.Error, OSError) as error:
        raise protocols.Failure(f"{what}: {error}") from error
    except daemon.FailedToDropPrivileges as error:
        raise protocols.Failure(
            f"{what}: privsep cannot start; check root_helper ({error})"
        ) from error
    except (daemon.ProtocolError, comm.PrivsepTimeout) as error:
        raise protocols.Failure(
            f"{what}: privsep does not answer ({error})"
        ) from error
