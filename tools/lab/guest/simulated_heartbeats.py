"""The heartbeats of many hosts, each kind from one thread."""

from collections.abc import Callable
from collections.abc import Sequence
import itertools
import threading
import time
from typing import Any

from neutron.agent import rpc as agent_rpc
from neutron_lib import constants as neutron_constants
from neutron_lib import context
from neutron_lib.agent import topics
from oslo_config import cfg
from ovs import jsonrpc
from ovs import stream

from neutron_vpnaas import constants

_LOOK_INTERVAL = 0.5


def report_states(hosts: Sequence[str], first_round: float) -> None:
    """Report as L3 agents do, the first time within these seconds."""
    server = agent_rpc.PluginReportStateAPI(topics.REPORTS)
    interval, started = cfg.CONF.AGENT.report_interval, time.monotonic()
    stagger = min(first_round, interval) / len(hosts)

    def run() -> None:
        for beat in itertools.count():
            for number, host in enumerate(hosts):
                due = started + beat * interval + number * stagger
                time.sleep(max(due - time.monotonic(), 0))
                state = {
                    "binary": neutron_constants.AGENT_PROCESS_L3,
                    "agent_type": neutron_constants.AGENT_TYPE_L3,
                    "topic": topics.L3_AGENT,
                    "host": host,
                    "configurations": {"agent_mode": "legacy"},
                    "start_flag": not beat,
                }
                caller = context.get_admin_context_without_session()
                server.report_state(caller, state)

    threading.Thread(target=run).start()


def answer_pings(
    southbound: str, hosts: Sequence[str], is_ready: Callable[[str], bool]
) -> None:
    """Answer for each host's ovn-controller, and for its VPN agent."""
    _, opened = stream.Stream.open_block(stream.Stream.open(southbound))
    connection = jsonrpc.Connection(opened)

    def transact(**operation: object) -> Any:
        call = jsonrpc.Message.create_request(
            "transact", ["OVN_Southbound", operation]
        )
        _, reply = connection.transact_block(call)
        (result,) = reply.result
        if "error" in result:
            raise RuntimeError(result)
        return result

    def write(host: str, **operation: object) -> None:
        where = [["name", "==", host]]
        transact(table="Chassis_Private", where=where, **operation)

    def run() -> None:
        key = constants.OVN_AGENT_HEARTBEAT_KEY
        by_controller: dict[str, int] = {}
        by_agent: dict[str, int] = {}
        while True:
            found = transact(op="select", table="SB_Global", where=[])
            ping = found["rows"][0]["nb_cfg"]
            for host in hosts:
                if by_controller.get(host) != ping:
                    now = time.time_ns() // 1_000_000
                    row = {"nb_cfg": ping, "nb_cfg_timestamp": now}
                    write(host, op="update", row=row)
                    by_controller[host] = ping
                if by_agent.get(host) != ping and is_ready(host):
                    answer = [key, str(ping)]
                    mutations = [
                        ["external_ids", "delete", ["set", [key]]],
                        [
                            "external_ids",
                            "insert",
                            ["map", [answer]],
                        ],
                    ]
                    write(host, op="mutate", mutations=mutations)
                    by_agent[host] = ping
            time.sleep(_LOOK_INTERVAL)

    threading.Thread(target=run).start()
