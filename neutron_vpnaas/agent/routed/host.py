"""Which route-based connections this host can run."""

from collections.abc import Callable
import logging
import math
import pwd
import threading
import time

from oslo_config import cfg

from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.ike import _capabilities
from neutron_vpnaas.privileged import bird
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import programs
from neutron_vpnaas.privileged import routed

LOG = logging.getLogger(__name__)

# A probe starts a process, so what is missing is looked for only this often.
_PROBE_INTERVAL = 300.0


def capabilities(
    conf: cfg.ConfigOpts, daemon: protocols.Daemon
) -> frozenset[str]:
    """Give the daemon's, as far as the rest of the host allows them."""
    found = protocols.capabilities(daemon)
    if _capabilities.ROUTED not in found:
        return found
    if conf.strongswan.esp != "userspace":
        if not _XFRM_INTERFACES.passes():
            return found - {_capabilities.ROUTED}
        found |= {_capabilities.XFRM_INTERFACES}
    return found | {_capabilities.BGP} if _BIRD.passes() else found


class _Probe:
    def __init__(self, what: str, lack: Callable[[], str | None]) -> None:
        self._what, self._find_lack = what, lack
        self._lock = threading.Lock()
        self._lack: str | None = None
        self._next = -math.inf

    def passes(self) -> bool:
        with self._lock:
            if time.monotonic() >= self._next:
                self._probe()
            return self._lack is None

    def _probe(self) -> None:
        try:
            with _failures.as_failure(f"cannot tell if {self._what} can run"):
                lack = self._find_lack()
        except protocols.Failure as failure:
            # To disown the capability would end the tunnels that are running.
            LOG.warning("This host %s", failure)
            return
        if lack and lack != self._lack:
            LOG.info("This host cannot run %s: %s", self._what, lack)
        self._lack = lack
        self._next = time.monotonic() + _PROBE_INTERVAL if lack else math.inf


def _lack_of_xfrm() -> str | None:
    error = routed.probe_xfrm_interfaces()
    return error and f"its kernel has no XFRM interfaces ({error})"


def _lack_of_bird() -> str | None:
    if not (program := programs.command("bird")):
        return "BIRD is missing. Install bird2 (Debian), or bird"
    # BIRD prints its version as an error would be printed.
    version = namespaces.run("sh", "-c", '"$0" --version 2>&1', program)
    if not version.startswith("BIRD version 2."):
        return f"it needs BIRD 2, and has {version.strip()}"
    try:
        pwd.getpwnam(bird.USER)
    except KeyError:
        return f"there is no user {bird.USER}, as whom BIRD runs"
    return None


_XFRM_INTERFACES = _Probe("route-based connections", _lack_of_xfrm)
_BIRD = _Probe("connections with BGP", _lack_of_bird)
