"""Clouds whose agents give up on a call, and resync, within seconds."""

from tests.functional.tunnels import case
from tools.lab import options
from tools.lab import spec

CALL_TIMEOUT = 4
_IMPATIENT = options.merge(
    case.AGENT_OPTIONS,
    {
        "DEFAULT": {"rpc_response_timeout": CALL_TIMEOUT},
        "ipsec": {"resync_interval": 3, "ipsec_status_check_interval": 3},
    },
)


class OvnTestCase(case.TunnelTestCase):
    spec = spec.Spec("ovn", agent_options=_IMPATIENT)


class L3TestCase(case.L3TestCase):
    spec = spec.Spec("l3", agent_options=_IMPATIENT)
