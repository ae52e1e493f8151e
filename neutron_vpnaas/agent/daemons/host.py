"""What this host has installed, and what its kernel can do."""

from collections.abc import Callable
import logging
import re
import threading
import time

from neutron_vpnaas import privileged
from neutron_vpnaas.agent import _failures
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.privileged import ipsec
from neutron_vpnaas.privileged import namespaces
from neutron_vpnaas.privileged import programs

LOG = logging.getLogger(__name__)

_VERSION = re.compile(r"(?:strongSwan|Libreswan) U?(\d[\w.]*)")
# A trial starts daemons, so a failed one is not repeated at once.
_TRIAL_PAUSE = 15.0


class Check:
    """It is repeated until it passes, so a mended host needs no restart."""

    def __init__(self, find: Callable[[], str], needs_esp: bool) -> None:
        self._find = find
        self._needs_esp = needs_esp
        self._passed = False
        # The daemon's name and version, once the check has passed.
        self.daemon = ""
        self._logged = ""
        # It comes last, and raises Failure unless a tunnel has come up.
        self.trial: Callable[[], None] = lambda: None
        self._lock = threading.Lock()
        self._trial_failure = ""
        self._next_trial = float("-inf")

    def announce(self) -> None:
        self.passes()

    def passes(self) -> bool:
        """Log each new error, and let none escape."""
        try:
            self.require()
        except Exception as error:
            if repr(error) != self._logged:
                is_bug = not isinstance(error, protocols.Failure)
                LOG.error("No tunnel can run: %s", error, exc_info=is_bug)
            self._logged = repr(error)
        return self._passed

    @_failures.as_failure("cannot check this host")
    def require(self) -> None:
        if self._passed:
            return
        # A trial that keeps timing out must not tie up every worker.
        if not self._lock.acquire(blocking=not self._trial_failure):
            raise protocols.Failure(self._trial_failure)
        try:
            if not self._passed:
                self._check()
        finally:
            self._lock.release()

    def _check(self) -> None:
        if time.monotonic() < self._next_trial:
            raise protocols.Failure(self._trial_failure)
        daemon = self._find()
        require(programs.command("iptables-restore"), "iptables", "iptables")
        if self._needs_esp and (cause := ipsec.probe_kernel_esp()):
            raise protocols.Failure(
                f"this kernel cannot do ESP ({cause}). Load its esp4 and "
                "esp6 modules, or use strongSwan and set "
                "[strongswan] esp = userspace"
            )
        try:
            self.trial()
        except protocols.Failure as failure:
            self._trial_failure = str(failure)
            self._next_trial = time.monotonic() + _TRIAL_PAUSE
            raise
        self._passed, self.daemon = True, daemon
        LOG.info("Tunnels run on %s", daemon)


def require(found: str | None, what: str, packages: str) -> str:
    if not found:
        raise protocols.Failure(f"{what} is missing. Install {packages}")
    return found


def version(*command: str) -> str:
    """Give the version that the command names, or an empty string."""
    try:
        words = namespaces.run(*command)
    except privileged.Error as error:
        words = str(error)
    found = _VERSION.search(words)
    return found[1] if found else ""
