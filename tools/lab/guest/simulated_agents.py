"""Plays many agents, each with the real agent's threads and RPC client.

Only the namespaces, the IKE daemons and the heartbeats are stand-ins. The
first line of input gives the hosts, and the seconds over which their agents
start. Each further line asks for what has happened since the last.
"""

import collections
from collections.abc import Mapping
from collections.abc import Sequence
import gc
import json
import logging
import os
import sys
import threading
import time
import types
from typing import Any
import uuid

import futurist
from neutron.common import config
from neutron.conf.agent import common as neutron_agent_options
from oslo_config import cfg

from neutron_vpnaas import model
from neutron_vpnaas.agent import _steps
from neutron_vpnaas.agent import protocols
from neutron_vpnaas.agent import rpc
from neutron_vpnaas.agent import runtime
from neutron_vpnaas.conf import agent as options
from neutron_vpnaas.ike import _capabilities
from tools.lab.guest import simulated_heartbeats

# The time in which a daemon starts and negotiates.
_NEGOTIATION = 0.1

# Each call's method, and its seconds or its error.
_calls = collections.deque[tuple[str, float | str]]()


class _Namespace:
    def __init__(self) -> None:
        self.steps = (self,)

    def start(self, wake: protocols.Wake) -> None:
        """No namespace ever changes."""

    def role(self, router_id: str) -> protocols.Role:
        return protocols.Role.ACTIVE

    def name(self, router_id: str) -> str:
        return router_id

    def is_needed(self, router_id: str) -> bool:
        return True

    def ensure(self, this: _steps.Pass) -> None:
        this.reachable = True

    def follow(self, this: _steps.Pass) -> None:
        """There is no leak filter."""

    def remove(self, router_id: str) -> None:
        """Nothing was made."""

    def existing(self) -> set[str]:
        return set()


class _Daemon:
    """Every tunnel comes up, and always has new traffic."""

    def __init__(self) -> None:
        self._epoch = uuid.uuid4().hex
        self._up: dict[str, frozenset[str]] = {}

    def start(self, wake: protocols.Wake) -> None:
        """No tunnel ever changes."""

    def apply(
        self,
        router_id: str,
        placement: protocols.Placement,
        connections: Sequence[model.SiteConnection],
    ) -> protocols.Outcome:
        if router_id not in self._up:
            time.sleep(_NEGOTIATION)
        up = self._up[router_id] = frozenset(each.id for each in connections)
        return protocols.Outcome(up)

    def observe(self, router_id: str) -> frozenset[str]:
        return self._up.get(router_id, frozenset())

    def usage(self, router_id: str) -> Mapping[str, model.Usage]:
        count = time.monotonic_ns() // 1000
        totals = model.Usage(self._epoch, model.Traffic(*[count] * 4))
        return dict.fromkeys(self.observe(router_id), totals)

    def stop(self, router_id: str) -> None:
        self._up.pop(router_id, None)

    def existing(self) -> set[str]:
        return set(self._up)


class _TimedClient(rpc.ServerClient):
    # When it first had an answer.
    answered_at: float | None = None

    def _call(self, method: str, *versions: str, **arguments: Any) -> Any:
        started = time.monotonic()
        try:
            reply = super()._call(method, *versions, **arguments)
        except Exception as error:
            _calls.append((method, repr(error)[:200]))
            raise
        _calls.append((method, time.monotonic() - started))
        self.answered_at = self.answered_at or time.monotonic()
        return reply


class _Agent:
    def __init__(self, host: str, is_ovn: bool) -> None:
        daemon: Any = _Daemon()
        self.client = _TimedClient(
            host,
            is_ovn,
            set if is_ovn else daemon.existing,
            _capabilities.OF_EVERY_DAEMON,
            cfg.CONF.ipsec.resync_interval,
        )
        self.runtime = runtime.Runtime(
            cfg.CONF, self.client, _Namespace(), daemon
        )

    def is_ready(self) -> bool:
        """An OVN agent answers no ping while the server leaves it waiting."""
        waited = self.runtime.fetcher.seconds_unanswered()
        return bool(waited <= cfg.CONF.rpc_response_timeout)


def _start(agents: Sequence[_Agent], seconds: float, since: float) -> None:
    for number, agent in enumerate(agents):
        due = since + seconds * number / len(agents)
        time.sleep(max(due - time.monotonic(), 0))
        agent.runtime.start()


def _share_one_process() -> None:
    # Each agent's dispatcher makes the passes itself, without a pool.
    vars(runtime)["futurist"] = types.SimpleNamespace(
        ThreadPoolExecutor=lambda **_: futurist.SynchronousExecutor()
    )
    # Each thread that waits for Python's lock wakes up this often.
    sys.setswitchinterval(0.2)
    gc.set_threshold(100_000)
    # It would warn that so many calls are under way.
    logging.getLogger("oslo_messaging").setLevel(logging.ERROR)


def main() -> None:
    config.register_common_config_options()
    neutron_agent_options.register_agent_state_opts_helper(cfg.CONF)
    options.register_ovn_options(cfg.CONF)
    config.init(sys.argv[1:])
    _share_one_process()
    plan = json.loads(sys.stdin.readline())
    southbound, seconds = plan["southbound"], plan["seconds"]
    agents = {host: _Agent(host, bool(southbound)) for host in plan["hosts"]}
    if southbound:
        simulated_heartbeats.answer_pings(
            southbound, list(agents), lambda host: agents[host].is_ready()
        )
    else:
        simulated_heartbeats.report_states(list(agents), seconds)
    started = time.monotonic()
    arguments = list(agents.values()), seconds, started
    threading.Thread(target=_start, args=arguments).start()
    print(flush=True)
    for _ in sys.stdin:
        times = (each.client.answered_at for each in agents.values())
        news = {
            "calls": [_calls.popleft() for _ in range(len(_calls))],
            "answered": [each - started for each in times if each],
            "cpu": time.process_time(),
        }
        print(json.dumps(news), flush=True)
    # Python would wait for the thread pools.
    os._exit(0)


if __name__ == "__main__":
    main()
