"""An agent's silence counts only while it could have been heard."""

from collections.abc import Callable
import time

from neutron_lib import context as neutron_context
from neutron_lib import rpc
from oslo_config import cfg
from oslo_log import log
import oslo_messaging

from neutron_vpnaas import constants

LOG = log.getLogger(__name__)

_PROBE_TIMEOUT = 5


def probe_interval() -> int:
    return max(int(cfg.CONF.agent_down_time) // 5, 1)


def report_nothing() -> None:
    """Report nothing, to try the broker, a server and its database."""
    client = rpc.get_client(
        oslo_messaging.Target(topic=constants.SERVER_TOPIC)
    )
    client.prepare(timeout=_PROBE_TIMEOUT, retry=1).call(
        neutron_context.get_admin_context_without_session(),
        "update_status",
        status=[],
    )


class ControlPlane:
    def __init__(
        self,
        probe: Callable[[], None],
        down_time: float,
        recovery_time: float,
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self._probe = probe
        self._down_time = down_time
        self._recovery_time = recovery_time
        self._clock = clock
        self._last_answer = self._working_since = float("-inf")
        self._is_failing = False

    @classmethod
    def configured(cls, probe: Callable[[], None]) -> "ControlPlane":
        # An agent may first have to sit out a call that was lost.
        down_time = cfg.CONF.agent_down_time
        return cls(probe, down_time, down_time + cfg.CONF.rpc_response_timeout)

    def is_settled(self) -> bool:
        """Probe, and say whether every live agent has had time to return."""
        started = self._clock()
        try:
            self._probe()
        except Exception as error:
            if not self._is_failing:
                LOG.warning("Not checking VPN agents for now: %r", error)
            self._is_failing, self._last_answer = True, float("-inf")
            return False
        self._is_failing, now = False, self._clock()
        # A client can also wait an outage out without failing.
        if (
            now - started > _PROBE_TIMEOUT
            or now - self._last_answer > self._down_time
        ):
            self._working_since = now
        self._last_answer = now
        return now - self._working_since >= self._recovery_time
